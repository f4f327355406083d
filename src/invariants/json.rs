use serde::de::IgnoredAny;
use serde_json::Value as Tree;

use crate::jsonl::{Kind, Parser, Value};

/// The walker accepts exactly what `serde_json` can skip, and reads what `serde_json` can parse the same.
pub fn assert_walks_like_serde(json: &[u8]) {
    let mut parser = Parser::default();
    let value = parser.parse(json);
    assert_eq!(value.is_some(), serde_json::from_slice::<IgnoredAny>(json).is_ok());
    let Some(value) = value else { return };
    // Once its lone surrogates are mended, only depth and huge numbers keep serde_json from parsing it.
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
        Kind::Object => value.members().map(|(key, member)| (key.text().unwrap(), tree(member))).collect(),
        Kind::Array => value.items().map(tree).collect(),
        Kind::String => value.text().unwrap().into(),
        _ => serde_json::from_slice(value.raw()).unwrap(),
    }
}
