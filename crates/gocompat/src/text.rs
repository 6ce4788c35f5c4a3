//! Decodes users' files into text.
