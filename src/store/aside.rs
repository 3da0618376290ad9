//! A value that waits in a temporary file instead of in memory. It does not outlive the process.

use std::io::{self, Write};
use std::marker::PhantomData;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::{NamedTempFile, TempPath};

use super::codec;

pub struct Aside<T>(TempPath, PhantomData<T>);

impl<T: Serialize + DeserializeOwned> Aside<T> {
    /// `buffer` is only for reuse from one call to the next.
    pub fn put(value: &T, folder: &Path, buffer: &mut Vec<u8>) -> io::Result<Aside<T>> {
        buffer.clear();
        codec::encode_into(buffer, value);
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(buffer)?;
        Ok(Aside(file.into_temp_path(), PhantomData))
    }

    pub fn take(self) -> io::Result<T> {
        codec::decode(&std::fs::read(&self.0)?).map_err(io::Error::other)
    }
}
