//! Reads a child's output while it runs.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};

use crate::{Stop, mask, stop};

pub(crate) type LineSink = Arc<dyn Fn(&str) + Send + Sync>;

/// One stream, read on a thread of its own.
pub(crate) struct StreamReader(mpsc::Receiver<io::Result<Vec<u8>>>);

impl StreamReader {
    pub(crate) fn start(pipe: Option<impl Read + Send + 'static>, sink: Option<LineSink>) -> Self {
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(drain(pipe, sink.as_deref())));
        Self(receiver)
    }

    /// All of the stream. What the child has started may keep it open, so a kill ends the wait.
    pub(crate) fn finish(self, stop: Option<&Stop>) -> io::Result<Vec<u8>> {
        loop {
            match self.0.recv_timeout(stop::POLL) {
                Ok(read) => return read,
                Err(RecvTimeoutError::Timeout) if stop.is_some_and(Stop::is_killed) => {
                    return Ok(Vec::new());
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(io::Error::other("its output could not be read"));
                }
            }
        }
    }
}

fn drain(
    pipe: Option<impl Read>,
    sink: Option<&(dyn Fn(&str) + Send + Sync)>,
) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match (pipe, sink) {
        (Some(pipe), Some(sink)) => {
            let mut reader = BufReader::new(pipe);
            let mut start = 0;
            while reader.read_until(b'\n', &mut bytes)? > 0 {
                let line = String::from_utf8_lossy(&bytes[start..]);
                sink(&mask::apply(line.trim_end_matches(['\r', '\n'])));
                start = bytes.len();
            }
        }
        (Some(mut pipe), None) => {
            pipe.read_to_end(&mut bytes)?;
        }
        (None, _) => {}
    }
    Ok(bytes)
}
