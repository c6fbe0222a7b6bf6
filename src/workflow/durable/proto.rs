//! The part of the Durable Task protocol that we use. Fields that are not named here are skipped.

use prost::Message;

pub mod status {
    pub const COMPLETED: i32 = 1;
    pub const CONTINUED_AS_NEW: i32 = 2;
    pub const FAILED: i32 = 3;
    pub const CANCELED: i32 = 4;
    pub const TERMINATED: i32 = 5;
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Timestamp {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct OrchestratorRequest {
    #[prost(string, tag = "1")]
    pub instance_id: String,
    #[prost(message, repeated, tag = "3")]
    pub past_events: Vec<HistoryEvent>,
    #[prost(message, repeated, tag = "4")]
    pub new_events: Vec<HistoryEvent>,
}

#[derive(Clone, PartialEq, Message)]
pub struct HistoryEvent {
    #[prost(int32, tag = "1")]
    pub event_id: i32,
    #[prost(message, optional, tag = "2")]
    pub timestamp: Option<Timestamp>,
    #[prost(oneof = "Happening", tags = "3, 5, 6, 7, 8, 12, 13, 14, 17, 21, 22")]
    pub happening: Option<Happening>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Happening {
    #[prost(message, tag = "3")]
    ExecutionStarted(Named),
    #[prost(message, tag = "5")]
    ExecutionTerminated(()),
    #[prost(message, tag = "6")]
    TaskScheduled(()),
    #[prost(message, tag = "7")]
    TaskCompleted(TaskCompleted),
    #[prost(message, tag = "8")]
    TaskFailed(TaskFailed),
    #[prost(message, tag = "12")]
    TimerCreated(()),
    #[prost(message, tag = "13")]
    TimerFired(TimerFired),
    #[prost(message, tag = "14")]
    OrchestratorStarted(()),
    #[prost(message, tag = "17")]
    EventRaised(()),
    #[prost(message, tag = "21")]
    Suspended(()),
    #[prost(message, tag = "22")]
    Resumed(()),
}

/// An orchestration that has started, or a task to schedule.
#[derive(Clone, PartialEq, Message)]
pub struct Named {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "3")]
    pub input: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TaskCompleted {
    #[prost(int32, tag = "1")]
    pub task_id: i32,
    #[prost(message, optional, tag = "2")]
    pub result: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TaskFailed {
    #[prost(int32, tag = "1")]
    pub task_id: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct TimerFired {
    #[prost(int32, tag = "2")]
    pub timer_id: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct OrchestratorResponse {
    #[prost(string, tag = "1")]
    pub instance_id: String,
    #[prost(message, repeated, tag = "2")]
    pub actions: Vec<Action>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Action {
    #[prost(int32, tag = "1")]
    pub id: i32,
    #[prost(oneof = "Deed", tags = "2, 4, 6")]
    pub deed: Option<Deed>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Deed {
    #[prost(message, tag = "2")]
    ScheduleTask(Named),
    #[prost(message, tag = "4")]
    CreateTimer(CreateTimer),
    #[prost(message, tag = "6")]
    Complete(Complete),
}

#[derive(Clone, PartialEq, Message)]
pub struct CreateTimer {
    #[prost(message, optional, tag = "1")]
    pub fire_at: Option<Timestamp>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Complete {
    #[prost(int32, tag = "1")]
    pub status: i32,
    /// To continue as new: the next input.
    #[prost(message, optional, tag = "2")]
    pub result: Option<String>,
}

/// The request of `GetInstance`, `TerminateInstance` and `PurgeInstances`.
#[derive(Clone, PartialEq, Message)]
pub struct Instance {
    #[prost(string, tag = "1")]
    pub instance_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct StartInstance {
    #[prost(string, tag = "1")]
    pub instance_id: String,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, optional, tag = "4")]
    pub input: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct RaiseEvent {
    #[prost(string, tag = "1")]
    pub instance_id: String,
    #[prost(string, tag = "2")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct InstanceFound {
    #[prost(bool, tag = "1")]
    pub exists: bool,
    #[prost(message, optional, tag = "2")]
    pub state: Option<InstanceState>,
}

#[derive(Clone, PartialEq, Message)]
pub struct InstanceState {
    #[prost(int32, tag = "4")]
    pub status: i32,
}
