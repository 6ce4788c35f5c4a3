//! A template file of a chart.

use std::sync::{Arc, OnceLock};

use davit_gocompat::template::{self, Template};
use davit_gocompat::text;

use super::functions::LIBRARY;
use crate::RenderError;

/// The content of a template file, parsed when first needed.
pub(crate) struct Source {
    content: Arc<[u8]>,
    /// `None` if it does not parse. The error names the file, so it cannot be shared.
    parsed: OnceLock<Option<Template>>,
}

impl Source {
    pub(crate) fn new(content: Arc<[u8]>) -> Self {
        Self {
            content,
            parsed: OnceLock::new(),
        }
    }

    pub(super) fn text(&self) -> Option<String> {
        text::decode(&self.content).ok()
    }

    /// The parsed template. One that is not text is left to helm, which lets any byte pass.
    pub(super) fn template(
        &self,
        path: &str,
        bad_syntax: impl Fn(template::Error) -> RenderError,
    ) -> Result<Template, RenderError> {
        let parse = || {
            let text = text::decode(&self.content)
                .map_err(|cause| RenderError::Unsupported(format!("{path}: {cause}")))?;
            if text.as_bytes() != &*self.content {
                tracing::warn!("helm cannot install from {path}; save it as UTF-8");
            }
            LIBRARY.parse(path, &text).map_err(&bad_syntax)
        };
        match self.parsed.get_or_init(|| parse().ok()) {
            Some(template) => Ok(template.clone()),
            None => parse(),
        }
    }
}
