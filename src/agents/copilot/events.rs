//! Converts Copilot CLI's events into import items.

use foldhash::HashMap;

use crate::agents::digest::sha256;
use crate::import::Options;
use crate::import::item::{Item, Items, Loss, Origin, Part, push_part};
use crate::jsonl::{Parser, Value};
use crate::memory;

/// Converts events one by one, and keeps the data that later events refer back to.
#[derive(Default)]
pub struct Events {
    options: Options,
    /// The JSON of each image's data, by asset id. This is filled only if images are kept.
    assets: HashMap<String, Vec<u8>>,
    /// The JSON of each `!` command that has no output yet, by its call id.
    commands: HashMap<String, Vec<u8>>,
    /// The text of each skill, by its digest. Copilot stores the text once, and later uses give only the digest.
    skills: HashMap<String, String>,
    repeated_bytes: usize,
}

impl Events {
    pub fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    pub fn items(&mut self, type_: Value, data: Value) -> Vec<Item> {
        let mut items = Items::new(self.options);
        match &*type_.bytes_or_empty() {
            b"user.message" => {
                self.add_prompt(&mut items, data);
                return items.finish_message();
            }
            b"assistant.message" => add_reply(&mut items, data),
            b"tool.execution_complete" => self.add_result(&mut items, data),
            b"tool.user_requested" => {
                let [id, arguments] = data.pick(["toolCallId", "arguments"]);
                if let Some(id) = id.text() {
                    self.commands.insert(id, arguments.get("command").raw().to_vec());
                }
            }
            b"session.binary_asset" if self.options.keep_images => {
                if let Some(id) = data.get("assetId").text() {
                    self.assets.insert(id, data.get("data").raw().to_vec());
                }
            }
            b"system.notification" => items.user(Origin::Automation, data.get("content")),
            b"skill.invoked" | b"skill.context_delivered" => {
                let text = data.get("content").text_or_empty();
                self.skills.insert(format!("sha256:{}", sha256(&text)), text.clone());
                items.user(Origin::Automation, text);
            }
            b"skill.invoked_ref" | b"skill.context_delivered_ref" => {
                let [id, prefix, suffix] = data.pick(["contentId", "prefix", "suffix"]).map(Value::text_or_empty);
                match self.skills.get(&id) {
                    Some(text) => {
                        // A small file can repeat a large text any number of times.
                        self.repeated_bytes += text.len();
                        memory::claim(self.repeated_bytes);
                        items.user(Origin::Automation, format!("{prefix}{text}{suffix}"));
                    }
                    None => items.unmapped_in_prompt(),
                }
            }
            b"session.compaction_complete" if data.get("success").is_true() => {
                items.user(Origin::Summary, data.get("summaryContent"));
            }
            _ => {}
        }
        items.all
    }

    fn add_prompt(&self, items: &mut Items, data: Value) {
        let [content, attachments, source, is_continuation] =
            data.pick(["content", "attachments", "source", "isAutopilotContinuation"]);
        let is_injected = is_continuation.is_true() || source.non_empty_text().is_some_and(|source| source != "user");
        let origin = if is_injected { Origin::Automation } else { Origin::Human };
        // The client sends empty messages of its own to steer a turn. They are not counted as empty prompts.
        items.has_context = is_injected;
        items.user(origin, content);
        for attachment in attachments.items() {
            let [name, text] = [attachment.first_of(["filePath", "displayName"]), attachment.get("text")];
            if let Some(selected) = text.text() {
                items.attached_text(&name.text_or_empty(), &selected);
            } else if attachment.first_of(["assetId", "data"]).is_present() {
                let file = self.file(items, attachment);
                items.user(origin, file);
            } else if let Some(url) = attachment.get("url").non_empty_text() {
                items.attached_text(&url, &attachment.get("title").text_or_empty());
            }
            // Copilot does not store the contents of any other file. The prompt itself names it.
        }
        items.mark_lone_document();
    }

    fn add_result(&mut self, items: &mut Items, data: Value) {
        let [id, success, result, error, shell] =
            data.pick(["toolCallId", "success", "result", "error", "shellExecution"]);
        let output = result.get("content").or(error.get("message")).or(error);
        let command = id.text().and_then(|id| self.commands.remove(&id));
        if command.is_some() || data.get("isUserRequested").is_true() {
            return items
                .shell_command(Parser::default().parse(&command.unwrap_or_default()).unwrap_or_default(), output);
        }
        let mut parts: Vec<_> = output.text().map(Part::Text).into_iter().collect();
        for file in result.get("binaryResultsForLlm").items() {
            push_part(&mut parts, self.file(items, file));
        }
        let has_failed = shell.get("exitCode").number::<i64>().is_some_and(|code| code != 0);
        items.result(id, parts, has_failed || success.raw() == b"false");
    }

    fn file(&self, items: &mut Items, file: Value) -> Part {
        let [media_type, data, asset_id] = file.pick(["mimeType", "data", "assetId"]);
        let asset = asset_id.text().and_then(|id| self.assets.get(&id));
        let mut parser = Parser::default();
        items.file(media_type, data.or(asset.and_then(|json| parser.parse(json)).unwrap_or_default()))
    }
}

fn add_reply(items: &mut Items, data: Value) {
    let [content, reasoning, requests] = data.pick(["content", "reasoningText", "toolRequests"]);
    if reasoning.non_empty_text().is_some() {
        items.thinking(reasoning);
    } else if data.first_of(["reasoningOpaque", "encryptedContent"]).non_empty_text().is_some() {
        items.lose(Loss::Unmapped);
    }
    items.assistant(content);
    for request in requests.items() {
        let [id, name, arguments] = request.pick(["toolCallId", "name", "arguments"]);
        items.call(id, name.text_or_empty(), arguments);
    }
    if items.all.is_empty() {
        items.lose(Loss::EmptyMessage);
    }
}
