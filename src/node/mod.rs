//! The boundary to JavaScript, and the only place that names napi or tokio. js/native.ts declares the other side.
//!
//! Requests and replies are small and cross as JSON. Text and images, which are not, have paths of their own.

#![expect(clippy::needless_pass_by_value, reason = "napi passes arguments by value")]

mod batch;
mod call;
mod image;
mod log;
mod request;
mod supervisor;
mod text;
