//! Why an expression cannot be compiled or rendered. No message quotes a record's values.

use crate::limits::MAX_RENDERED_BYTES;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct CompileError {
    /// The keys and indices that lead to the faulty string in the template's value.
    pub path: Vec<String>,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RenderError {
    #[error("`{field}` is missing; supply it, or give the expression a `| default(…)`")]
    Missing { field: String },

    #[error(
        "`{field}` has more digits than a calculation keeps; pass it on unchanged, or round it \
         before sending it"
    )]
    Inexact { field: String },

    #[error("`{expression}` cannot be computed: {cause}; check the types of the values it reads")]
    Failed { expression: String, cause: String },

    #[error("the expressions give more than {MAX_RENDERED_BYTES} bytes; send smaller values")]
    TooLarge,
}

impl RenderError {
    /// The path of the field at fault, such as `input.phone`.
    pub fn field(&self) -> Option<&str> {
        match self {
            Self::Missing { field } | Self::Inexact { field } => Some(field),
            Self::Failed { .. } | Self::TooLarge => None,
        }
    }
}
