//! Compares our JSON parser with `serde_json`.

use serde::de::IgnoredAny;
use serde_json::Value as Tree;

use crate::jsonl::{Kind, Parser, Value};

/// Asserts that our parser accepts exactly the input that `serde_json` can skip, and that both read the same values.
pub fn assert_walks_like_serde(json: &[u8]) {
    let mut parser = Parser::default();
    let value = parser.parse(json);
    assert_eq!(value.is_some(), serde_json::from_slice::<IgnoredAny>(json).is_ok());
    let Some(value) = value else { return };
    // `to_json` replaces lone surrogates, so serde_json can now fail only on deep nesting or huge numbers.
    if let Ok(expected) = serde_json::from_str::<Tree>(&value.to_json()) {
        assert_eq!(tree(value), expected);
        assert_eq!(serde_json::from_str::<Tree>(&value.to_compact_json()).ok(), Some(expected));
    }
    if serde_json::from_slice::<Tree>(json).is_ok() {
        assert!(!value.has_lone_surrogate());
    }
}

fn tree(value: Value) -> Tree {
    match value.kind() {
        Kind::Object => value.fields().map(|(key, field)| (key.text().unwrap(), tree(field))).collect(),
        Kind::Array => value.items().map(tree).collect(),
        Kind::String => value.text().unwrap().into(),
        _ => serde_json::from_slice(value.raw()).unwrap(),
    }
}
