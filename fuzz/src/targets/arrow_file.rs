//! A damaged Arrow file or stream is read or refused, in little memory.

use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use dataforge_adapters::Request;

use crate::table::{batch, profile};

pub fn run(input: &[u8]) {
    drop(profile(input, &Request::default()));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let both = |compression| {
        let options = IpcWriteOptions::default()
            .try_with_compression(compression)
            .unwrap();
        let mut file =
            FileWriter::try_new_with_options(Vec::new(), &batch().schema(), options.clone())
                .unwrap();
        let mut stream =
            StreamWriter::try_new_with_options(Vec::new(), &batch().schema(), options).unwrap();
        file.write(&batch()).unwrap();
        stream.write(&batch()).unwrap();
        [file.into_inner().unwrap(), stream.into_inner().unwrap()]
    };
    [
        None,
        Some(CompressionType::LZ4_FRAME),
        Some(CompressionType::ZSTD),
    ]
    .into_iter()
    .flat_map(both)
    .collect()
}
