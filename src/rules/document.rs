//! PDFs that the API cannot read.

use memchr::memmem;

use super::{Case, Finding, Findings};
use crate::conversation::{Block, Cause, Conversation, Media, Refusal};
use crate::error::Result;

pub fn documents<'a>(blocks: &[Block<'a>]) -> impl Iterator<Item = (Block<'a>, &'a Media)> {
    let is_document = |media: &&Media| !media.is_image && media.is_inline;
    blocks.iter().filter_map(move |&block| Some((block, block.shape().media().filter(is_document)?)))
}

pub fn broken(case: &Case) -> Findings {
    let broken = documents(&case.conversation.blocks).filter(|(_, document)| !document.is_whole);
    Ok(broken.map(|(block, _)| Finding::stub(case.conversation, block, "it is not a whole PDF")).collect())
}

/// A password, too many pages or damage in the middle of a PDF shows only in the API's error.
pub fn refused(case: &Case) -> Findings {
    let conversation = case.conversation;
    let is_open = |refusal: &&Refusal| refusal.is_current && !refusal.is_answered && refusal.cause.is_about_pdf();
    let Some(refusal) = conversation.refusals.iter().find(is_open) else { return Ok(Vec::new()) };
    let reason = match refusal.cause {
        Cause::LockedPdf => "it is password protected",
        Cause::LongPdf => "it is longer than the API takes",
        _ => "the API could not read it",
    };
    Ok(culprits(conversation, refusal)?.into_iter().map(|block| Finding::stub(conversation, block, reason)).collect())
}

/// The PDFs to blame: the encrypted ones if the error names a password, else those added since the last real reply,
/// else the last one.
fn culprits<'a>(conversation: &Conversation<'a>, refusal: &Refusal) -> Result<Vec<Block<'a>>> {
    let sent: Vec<_> = documents(conversation.blocks_before(refusal.parts)).collect();
    let mut locked = Vec::new();
    for &(block, document) in sent.iter().filter(|_| refusal.cause == Cause::LockedPdf) {
        let is_locked = memmem::find(&conversation.decode(block, document)?, b"/Encrypt");
        locked.extend(is_locked.map(|_| block));
    }
    if !locked.is_empty() {
        return Ok(locked);
    }
    let accepted = conversation.parts[..refusal.parts].iter().rposition(|part| part.is_real_reply).unwrap_or(0);
    let untried = sent.partition_point(|(block, _)| (block.part as usize) < accepted);
    Ok(sent[untried.min(sent.len().saturating_sub(1))..].iter().map(|&(block, _)| block).collect())
}
