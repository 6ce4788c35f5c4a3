//! Bounds on input, well above real use.

/// How deeply sub-helmfiles may nest, and bases, and release templates.
pub(crate) const NESTING: usize = 64;

/// How many state files and bases one run may load.
pub(crate) const STATE_FILES: usize = 20_000;

/// How many parts a state file may have.
pub(crate) const PARTS: usize = 1000;
/// How many templates one release may inherit from, counting each time that it does.
pub(crate) const INHERITED_TEMPLATES: usize = 1000;

/// How often a release's fields are rendered while they refer to each other, as in helmfile.
pub(crate) const TEMPLATE_ROUNDS: usize = 6;

/// The number of levels in a key of `--state-values-set`.
pub(crate) const SET_DEPTH: usize = 100;

/// The largest list index in `--state-values-set`.
pub(crate) const SET_INDEX: usize = 65_535;

/// How many list items the indices of all `--state-values-set` may call into being.
pub(crate) const SET_ITEMS: usize = 1 << 20;
/// The size of an HCL file. Its parser takes a hundred times as much memory.
pub(crate) const HCL_BYTES: usize = 1 << 20;
/// How deeply HCL operators and variables may nest. A bracket counts as four.
pub(crate) const HCL_DEPTH: usize = 200;

/// How many steps and items the HCL files of one list may come to. 32 bytes count as one item.
pub(crate) const HCL_WORK: usize = 2_000_000;
