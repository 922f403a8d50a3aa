//! Printing from a graph.

use std::io::{self, Write};
use std::path::Path;

use runnel_core::file_system::WriteMode;
use runnel_core::{ByteString, KernelContext, Op, Result, invalid, log_listeners};

pub(crate) const OPS: &[Op] = &[PRINT];

const PRINT: Op = Op::new("PrintV2")
    .inputs(&["input: string"])
    .attrs(&["output_stream: string = 'stderr'", "end: string = '\n'"])
    .stateful()
    .shape(|cx| cx.input(0).with_rank(0).map(drop))
    .cpu(print);

fn print(cx: &mut KernelContext) -> Result<()> {
    cx.input(0).dims::<0>("the text")?;
    let mut text = cx.input(0).to_scalar::<ByteString>()?;
    text.extend(cx.attr::<&[u8]>("end")?);
    let mut stream: Box<dyn Write> = match cx.attr("output_stream")? {
        "stdout" => Box::new(io::stdout()),
        "stderr" | "log(info)" | "log(warning)" | "log(error)" => Box::new(io::stderr()),
        file if file.starts_with("file://") => {
            let path = Path::new(&file["file://".len()..]);
            let mut file = cx.environment().files.create(path, WriteMode::Append)?;
            file.append(&text)?;
            return file.close();
        }
        other => return Err(invalid!("'{other}' is not an output stream: use stdout or stderr")),
    };
    if !log_listeners::tell(&text) {
        // As in TensorFlow, a closed stream does not stop the run.
        stream.write_all(&text).and_then(|()| stream.flush()).ok();
    }
    Ok(())
}
