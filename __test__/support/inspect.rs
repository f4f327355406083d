//! The program behind inspect.ts. It reads a JSON array of transcripts, and writes an array of their live threads.

use std::error::Error;
use std::io;

use threadmend::inspect::inspect_thread;

fn main() -> Result<(), Box<dyn Error>> {
    let is_old_client = std::env::args().any(|argument| argument == "old");
    let transcripts: Vec<String> = serde_json::from_reader(io::stdin().lock())?;
    let mut threads = Vec::new();
    for transcript in &transcripts {
        threads.push(inspect_thread(transcript, is_old_client)?);
    }
    Ok(serde_json::to_writer(io::stdout().lock(), &threads)?)
}
