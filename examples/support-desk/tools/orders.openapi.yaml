openapi: 3.1.0
info: {title: Orders, version: "1"}

x-agenthost:
  base_url: $ORDERS_URL
  headers: {X-Api-Key: $ORDERS_KEY}
  # The model neither sees nor sets this parameter.
  bind: {customer_id: user.id}

paths:
  /customers/{customer_id}/orders:
    get:
      operationId: list_orders
      summary: Lists the customer's orders.
      parameters:
        - $ref: "#/components/parameters/Customer"
      responses:
        "200": {description: The orders.}
  /customers/{customer_id}/orders/{order_id}:
    get:
      operationId: get_order
      summary: Gives one of the customer's orders.
      parameters:
        - $ref: "#/components/parameters/Customer"
        - $ref: "#/components/parameters/Order"
      responses:
        "200": {description: The order.}
        "404": {description: The customer has no such order.}
  /customers/{customer_id}/orders/{order_id}/refund:
    post:
      operationId: refund_order
      summary: Refunds an order in full.
      parameters:
        - $ref: "#/components/parameters/Customer"
        - $ref: "#/components/parameters/Order"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [reason]
              properties:
                reason: {type: string, description: One sentence for Finance.}
      responses:
        "200": {description: The refunded order.}
        "404": {description: The customer has no such order.}
        "409": {description: The order was refunded before.}

components:
  parameters:
    Customer: {name: customer_id, in: path, required: true, schema: {type: string}}
    Order: {name: order_id, in: path, required: true, schema: {type: string, examples: [A-100]}}
