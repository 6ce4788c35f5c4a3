//! Loads a chart, merges its values and renders it as helm does.
