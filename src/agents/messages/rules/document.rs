//! Rules for PDFs that the API cannot read. A truncated PDF is visible in the data, but other problems show only in an
//! API error.

use memchr::memmem;

use crate::api_error::Cause;
use crate::conversation::{Block, Conversation, Media};
use crate::error::Result;
use crate::rules::{Rule, RuleName, stub, stub_invalid};

type Document<'a> = (Block<'a>, &'a Media);

fn documents<'a>(blocks: &[Block<'a>]) -> impl Iterator<Item = Document<'a>> {
    let is_document = |media: &&Media| !media.is_image && media.is_inline;
    blocks.iter().filter_map(move |&block| Some((block, block.shape().media().filter(is_document)?)))
}

/// Finds a document that is not a complete PDF, which the API rejects with "The PDF specified was not valid". The fix
/// replaces it with a placeholder.
pub const BROKEN: Rule = Rule::new(RuleName::InvalidPdf, &[Cause::InvalidPdf], |context| {
    let broken = documents(&context.blocks).filter(|(_, document)| !document.is_whole);
    broken.map(|(block, document)| stub_invalid(context, block, document, "it is not a whole PDF")).collect()
});

/// Finds the PDFs that an active error is about: one with a password, too many pages or damage in the middle. We cannot
/// detect those without the error. The fix replaces each PDF with a placeholder.
pub const REJECTED: Rule =
    Rule::new(RuleName::InvalidPdf, &[Cause::InvalidPdf, Cause::LockedPdf, Cause::LongPdf], |context| {
        let mut findings = Vec::new();
        let mut start = 0;
        for error in context.errors.iter().filter(|error| error.needs_fix() && error.cause.is_about_pdf()) {
            let reason = match error.cause {
                Cause::LockedPdf => "it is password protected",
                Cause::LongPdf => "it is longer than the API takes",
                _ => "the API could not read it",
            };
            let sent = &context.blocks_before(error.parts)[start..];
            // If no reply came since the previous PDF error, this error has the same cause. In a session store, there
            // can be replies between two such errors.
            if start > 0 && !sent.iter().any(|&block| context.part_of(block).is_real_reply) {
                continue;
            }
            start += sent.len();
            for (block, document) in likely_causes(context, sent, error.cause)? {
                findings.push(stub(context, block, document, reason)?);
            }
        }
        Ok(findings)
    });

/// Returns the PDFs among `blocks` that most likely caused the error. Those are the encrypted ones if the error is
/// about a password, or else the ones added since the last real reply, or else the last one.
fn likely_causes<'a>(conversation: &Conversation<'a>, blocks: &[Block<'a>], cause: Cause) -> Result<Vec<Document<'a>>> {
    let mut sent: Vec<_> = documents(blocks).collect();
    if cause == Cause::LockedPdf {
        let mut locked = Vec::new();
        for &(block, document) in &sent {
            if memmem::find(&conversation.decode(block, document)?, b"/Encrypt").is_some() {
                locked.push((block, document));
            }
        }
        if !locked.is_empty() {
            return Ok(locked);
        }
    }
    let last_reply = blocks.iter().rfind(|&&block| conversation.part_of(block).is_real_reply);
    let untried = sent.partition_point(|(block, _)| last_reply.is_some_and(|reply| block.part < reply.part));
    Ok(sent.split_off(untried.min(sent.len().saturating_sub(1))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn a_truncated_pdf_needs_no_error() {
        let repaired = request(RuleName::InvalidPdf, &[user([pdf("%PDF-1 cut"), pdf("%PDF-1 %%EOF")])], None);
        assert_eq!(repaired, [user([text("[document removed: it is not a whole PDF]"), pdf("%PDF-1 %%EOF")])]);
    }

    #[test]
    fn an_error_blames_the_pdf_that_has_not_been_accepted() {
        let given = [user([pdf("%PDF-1 a %%EOF")]), reply([text("a")]), user([pdf("%PDF-1 b %%EOF")])];
        let repaired = request(RuleName::InvalidPdf, &given, Some("A maximum of 100 PDF pages may be provided."));
        assert_eq!(repaired[..2], given[..2]);
        assert_eq!(repaired[2], user([text("[document removed: it is longer than the API takes]")]));
    }
}
