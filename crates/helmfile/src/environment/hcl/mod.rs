//! HCL values files.

pub(super) fn evaluate(
    _: &[std::sync::Arc<crate::source::Source>],
) -> Result<davit_gocompat::Data, crate::Error> {
    Err(crate::Diagnostic::new("HCL values are not supported").into())
}
