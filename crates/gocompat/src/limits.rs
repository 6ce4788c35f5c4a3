//! What one template, and one run of templates, may use. All lie far above what real charts need.

use std::cell::Cell;

use crate::template::Fault;

/// The size of a template's source, of its output, and of any one string, in bytes.
pub(crate) const MAX_TEXT_BYTES: usize = 64 << 20;
/// The items that one call such as `until` or `splitList` may make.
pub(crate) const MAX_LIST_ITEMS: usize = 2_000_000;
/// The items of all lists and decoded documents that are alive at one time.
pub(crate) const MAX_LIVE_ITEMS: usize = 8_000_000;
/// How deep maps and lists may nest when they are printed, compared, copied, merged or encoded.
pub(crate) const MAX_VALUE_DEPTH: usize = 1_000;
/// How deep blocks and parentheses may nest in a template's source.
pub(crate) const MAX_SOURCE_DEPTH: usize = 500;
/// The actions and operands of one template's source.
pub(crate) const MAX_SOURCE_PARTS: usize = 1_000_000;
/// The size of a regular expression, in bytes.
pub(crate) const MAX_PATTERN_BYTES: usize = 64 << 10;
/// How many variables may be in scope at one place.
pub(crate) const MAX_VARIABLES: usize = 10_000;
/// How deep `include`, `tpl` and `template` may call each other.
pub(crate) const MAX_CALL_DEPTH: usize = 3_000;
/// How deep calls, blocks and parentheses may nest in all.
pub(crate) const MAX_RUN_DEPTH: usize = 30_000;
/// The work of one run. A step is about one action, one function call or 16 bytes of new text.
pub(crate) const MAX_STEPS: usize = 20_000_000;

pub(crate) const BYTES_PER_STEP: usize = 16;
/// Reading a string costs far less than making one.
pub(crate) const READ_BYTES_PER_STEP: usize = 256;

/// What a call costs that takes a tenth of a second by design. At its true cost, a chart could not
/// make a dozen certificates.
const STEPS_PER_SLOW_CALL: usize = 20_000;

thread_local! {
    // Values do their work without access to the run, so they report it here and the run checks it.
    static STEPS: Cell<usize> = const { Cell::new(0) };
    static SLOW_CALLS: Cell<usize> = const { Cell::new(0) };
    static LIVE_ITEMS: Cell<usize> = const { Cell::new(0) };
}

/// Records work done on this thread.
pub(crate) fn spend(steps: usize) {
    STEPS.set(STEPS.get().saturating_add(steps));
}

/// Records work that a function is about to do for the run on this thread, and fails if that makes
/// too much. A step is about one function call, or 16 bytes of new text.
pub fn afford(steps: usize) -> Result<(), Fault> {
    spend(steps);
    check_work()
}

/// Records a password hash or a new RSA or DSA key.
pub(crate) fn spend_slow_call() {
    SLOW_CALLS.set(SLOW_CALLS.get() + 1);
    spend(STEPS_PER_SLOW_CALL);
}

/// Foresees that a loop of slow calls will pass [`MAX_STEPS`], which it would take minutes to do.
pub(crate) struct StepForecast {
    slow_calls: usize,
    /// The slow calls of the round before, or none once a round has gone without.
    last_round: Option<usize>,
}

impl StepForecast {
    pub(crate) fn new() -> Self {
        Self {
            slow_calls: SLOW_CALLS.get(),
            last_round: Some(0),
        }
    }

    /// Judges from the second round on, and only while every round has made a slow call.
    #[inline]
    pub(crate) fn end_round(&mut self, rounds_left: impl FnOnce() -> usize) -> Result<(), Fault> {
        let Some(last_round) = self.last_round else {
            return Ok(());
        };
        let made = SLOW_CALLS.get() - self.slow_calls;
        self.slow_calls += made;
        self.last_round = (made > 0).then_some(made);
        let most = MAX_STEPS / STEPS_PER_SLOW_CALL;
        if made.min(last_round).saturating_mul(rounds_left()) > most {
            return Err(Fault::limit(format!(
                "this loop would make more keys and password hashes than the limit of {most}"
            )));
        }
        Ok(())
    }
}

/// Sets this thread's count of steps, and returns the old one.
pub(crate) fn replace_steps(steps: usize) -> usize {
    STEPS.replace(steps)
}

pub(crate) fn hold_items(count: usize) {
    LIVE_ITEMS.set(LIVE_ITEMS.get() + count);
}

pub(crate) fn release_items(count: usize) {
    LIVE_ITEMS.set(LIVE_ITEMS.get() - count);
}

/// Fails if the run on this thread has done too much work or holds too many items.
#[inline]
pub(crate) fn check_work() -> Result<(), Fault> {
    if STEPS.get() > MAX_STEPS || LIVE_ITEMS.get() > MAX_LIVE_ITEMS {
        return Err(too_much_work());
    }
    Ok(())
}

#[cold]
fn too_much_work() -> Fault {
    Fault::limit(if STEPS.get() > MAX_STEPS {
        format!("rendering takes more than the limit of {MAX_STEPS} steps")
    } else {
        format!(
            "lists and decoded documents hold more than the limit of {MAX_LIVE_ITEMS} items in all"
        )
    })
}

#[inline]
pub(crate) fn check_text(bytes: usize) -> Result<(), Fault> {
    if bytes > MAX_TEXT_BYTES {
        Err(too_much_text())
    } else {
        Ok(())
    }
}

#[cold]
fn too_much_text() -> Fault {
    Fault::limit(format!(
        "text is longer than the limit of {} MiB",
        MAX_TEXT_BYTES >> 20
    ))
}

pub(crate) fn check_items(items: usize) -> Result<(), Fault> {
    if items > MAX_LIST_ITEMS {
        return Err(Fault::limit(format!(
            "a list is longer than the limit of {MAX_LIST_ITEMS} items"
        )));
    }
    Ok(())
}

/// Runs `work` on a fresh piece of stack if little of the current one is left.
pub(crate) fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 10, 4 << 20, work)
}

/// Bounds one walk over a value, which may hold itself or repeat a shared part without end.
#[derive(Default)]
pub(crate) struct Walk {
    depth: usize,
    bytes: usize,
    /// Whether packing came across an [`Object`](crate::template::Object).
    pub(crate) met_object: bool,
}

impl Walk {
    /// Counts one member that holds this many bytes of text.
    pub(crate) fn visit(&mut self, bytes: usize) -> Result<(), Fault> {
        self.bytes += BYTES_PER_STEP + self.depth + bytes;
        if self.bytes > MAX_TEXT_BYTES {
            return Err(Fault::limit(format!(
                "a value is larger than the limit of {} MiB",
                MAX_TEXT_BYTES >> 20
            )));
        }
        Ok(())
    }

    /// Walks the members of a map, list or struct.
    pub(crate) fn descend<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        if self.depth >= MAX_VALUE_DEPTH {
            return Err(Fault::limit(format!(
                "a value holds itself, or nests deeper than the limit of {MAX_VALUE_DEPTH} levels"
            )));
        }
        self.depth += 1;
        let result = with_stack(|| work(self));
        self.depth -= 1;
        result
    }
}

impl Drop for Walk {
    fn drop(&mut self) {
        spend(self.bytes / BYTES_PER_STEP);
    }
}
