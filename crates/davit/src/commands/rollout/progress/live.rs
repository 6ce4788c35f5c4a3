//! Keeps the [`Board`] drawn at the bottom of the terminal, below everything else that is printed.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use davit_deploy::apply::Event;
use parking_lot::Mutex;

use super::board::Board;
use crate::ui;

const FRAME: Duration = Duration::from_millis(100);
/// Lines are cut at the edge rather than wrapped, so that each takes one row.
const NO_WRAP: (&str, &str) = ("\x1b[?7l", "\x1b[?7h");

pub(crate) struct Live(Arc<Mutex<Screen>>);

#[derive(Default)]
struct Screen {
    board: Board,
    is_visible: bool,
    is_stopped: bool,
    /// The rows above the cursor that hold the board.
    drawn: usize,
    tick: usize,
}

impl Live {
    pub(crate) fn start() -> Self {
        let live = Self(Arc::default());
        let (messages, frames) = (Self(Arc::clone(&live.0)), Self(Arc::clone(&live.0)));
        ui::divert(Some(Arc::new(move |message| {
            messages.above(|| write(&format!("{message}\n")))
        })));
        std::thread::spawn(move || {
            while frames.0.lock().draw() {
                std::thread::sleep(FRAME);
            }
        });
        live
    }

    pub(crate) fn update(&self, event: Event<'_>) {
        let mut screen = self.0.lock();
        screen.board.update(event);
        // A node's progress must not cover a question that waits for its answer.
        screen.is_visible |= screen.tick == 0 || !matches!(event, Event::Node(_));
    }

    /// Runs something that prints, and not through [`ui::say`].
    pub(crate) fn above<T>(&self, print: impl FnOnce() -> T) -> T {
        let mut screen = self.0.lock();
        screen.erase();
        print()
    }

    /// Takes the board away until a release moves.
    pub(crate) fn hide(&self) {
        let mut screen = self.0.lock();
        screen.erase();
        screen.is_visible = false;
    }

    pub(crate) fn stop(&self) {
        self.0.lock().is_stopped = true;
        self.hide();
        ui::divert(None);
    }
}

impl Screen {
    /// False once there will be no more frames.
    fn draw(&mut self) -> bool {
        if self.is_visible && !self.is_stopped {
            let size = rustix::termios::tcgetwinsize(std::io::stderr()).ok();
            let height = size
                .map(|size| usize::from(size.ws_row))
                .filter(|&rows| rows > 0)
                .unwrap_or(24);
            let lines = self
                .board
                .lines(height - 1, self.tick, ui::options().color_stderr);
            let body: String = lines
                .iter()
                .flat_map(|line| ["\x1b[2K", line, "\n"])
                .collect();
            write(&format!(
                "{}{}{body}\x1b[J{}",
                self.to_top(),
                NO_WRAP.0,
                NO_WRAP.1
            ));
            (self.drawn, self.tick) = (lines.len(), self.tick + 1);
        }
        !self.is_stopped
    }

    fn erase(&mut self) {
        if self.drawn > 0 {
            write(&format!("{}\x1b[J", self.to_top()));
            self.drawn = 0;
        }
    }

    fn to_top(&self) -> String {
        if self.drawn == 0 {
            String::new()
        } else {
            format!("\r\x1b[{}A", self.drawn)
        }
    }
}

/// With the terminal gone there is nowhere left to complain.
fn write(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}
