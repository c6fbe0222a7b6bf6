param name string
param location string
param principalId string

// Azure ContainerApps Session Executor
var role = '0fb8eba5-a2bb-4abe-b1c1-49dfad359bb0'

resource pool 'Microsoft.App/sessionPools@2024-02-02-preview' = {
  name: name
  location: location
  properties: {
    containerType: 'PythonLTS'
    poolManagementType: 'Dynamic'
    scaleConfiguration: { maxConcurrentSessions: 100 }
    dynamicPoolConfiguration: { executionType: 'Timed', cooldownPeriodInSeconds: 300 }
    // With a network, text injected into a conversation could have its code send data out.
    sessionNetworkConfiguration: { status: 'EgressDisabled' }
  }
}

resource access 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  scope: pool
  name: guid(pool.id, principalId, role)
  properties: {
    principalId: principalId
    principalType: 'ServicePrincipal'
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', role)
  }
}

output endpoint string = pool.properties.poolManagementEndpoint
