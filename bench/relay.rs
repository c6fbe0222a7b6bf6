//! The floor: it forwards a prompt to the model and the answer back, and stores nothing.

use std::borrow::Cow;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures::TryStreamExt;
use serde::Deserialize;
use serde_json::{Value, json};

struct Model {
    client: reqwest::Client,
    url: url::Url,
    key: String,
}

#[derive(Deserialize)]
struct Chat {
    prompt: String,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow, default)]
    delta: Cow<'a, str>,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let model = Model {
        // The model is on plain HTTP, and reading the system's certificates would slow the start.
        client: reqwest::Client::builder().tls_certs_only([]).build()?,
        url: format!("{}/responses", std::env::var("OPENAI_BASE_URL")?).parse()?,
        key: std::env::var("OPENAI_API_KEY")?,
    };
    let routes = Router::new()
        .route("/agents/main/chat", post(chat))
        .route("/agents/main/chatstream", post(stream))
        .with_state(Arc::new(model));
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket
        .bind(([127, 0, 0, 1], std::env::var("FUNCTIONS_CUSTOMHANDLER_PORT")?.parse()?).into())?;
    let listener = socket.listen(4096)?.tap_io(|stream| _ = stream.set_nodelay(true));
    Ok(axum::serve(listener, routes).await?)
}

impl Model {
    async fn ask(&self, prompt: &str, stream: bool) -> Result<reqwest::Response, StatusCode> {
        let input = json!([{"role": "user", "content": [{"type": "input_text", "text": prompt}]}]);
        let body = json!({"model": "instant", "stream": stream, "input": input});
        let request = self.client.post(self.url.clone()).bearer_auth(&self.key).json(&body);
        request.send().await.map_err(|_| StatusCode::BAD_GATEWAY)
    }
}

async fn chat(model: State<Arc<Model>>, chat: Json<Chat>) -> Result<Json<Value>, StatusCode> {
    let reply = model.ask(&chat.prompt, false).await?;
    let reply: Value = reply.json().await.map_err(|_| StatusCode::BAD_GATEWAY)?;
    Ok(Json(json!({"response": reply["output"][0]["content"][0]["text"]})))
}

/// Each chunk from the model becomes one chunk to the caller.
async fn stream(model: State<Arc<Model>>, chat: Json<Chat>) -> Result<Response, StatusCode> {
    let mut unread = Vec::new();
    let chunks = model.ask(&chat.prompt, true).await?.bytes_stream().map_ok(move |chunk| {
        unread.extend_from_slice(&chunk);
        let whole = unread.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let mut out = Vec::new();
        for line in str::from_utf8(&unread[..whole]).unwrap_or_default().lines() {
            match line.strip_prefix("data: ").and_then(|data| serde_json::from_str(data).ok()) {
                Some(Event { r#type: "response.output_text.delta", delta }) => {
                    out.extend(br#"data: {"type":"delta","content":"#);
                    _ = serde_json::to_writer(&mut out, &delta);
                    out.extend(b"}\n\n");
                }
                Some(Event { r#type: "response.completed", .. }) => {
                    out.extend(b"data: {\"type\":\"done\"}\n\n")
                }
                _ => {}
            }
        }
        unread.drain(..whole);
        out
    });
    Ok(([("content-type", "text/event-stream")], Body::from_stream(chunks)).into_response())
}
