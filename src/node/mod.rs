//! The boundary to JavaScript, and the only place that names napi or tokio. js/native.ts declares the other side.
//!
//! Requests and replies are small and cross as JSON. Text and images, which are not, have paths of their own.

#![expect(clippy::needless_pass_by_value, clippy::trivially_copy_pass_by_ref, reason = "napi sets the signatures")]
#![cfg_attr(test, allow(dead_code, reason = "napi registers nothing in a test build"))]

mod batch;
mod call;
mod image;
mod inspect;
mod log;
mod request;
mod supervisor;
mod text;
