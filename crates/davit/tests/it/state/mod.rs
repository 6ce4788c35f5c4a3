//! The commands that show the resolved state.
