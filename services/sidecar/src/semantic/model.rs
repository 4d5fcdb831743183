//! The child process that runs the local model. It reads and writes lines of JSON.

use std::error::Error;
use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, mpsc};

use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, DTYPE};
use serde::{Deserialize, Serialize};
use tokenizers::{Tokenizer, TruncationParams};

use super::download::{CONFIG, TOKENIZER, WEIGHTS};
use super::embedder::Purpose;
use crate::lock;

const MAX_TOKENS: usize = 256;
const MAX_THREADS: usize = 4;
const BACKLOG_NICENESS: i32 = 10;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub id: u64,
    pub purpose: Purpose,
    pub text: String,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub id: u64,
    pub vector: Vec<f32>,
}

struct Model {
    tokenizer: Tokenizer,
    bert: BertModel,
}

/// Its argument is the model's folder. It ends when its input does.
pub fn run_helper(arguments: &[OsString]) -> ExitCode {
    let [folder] = arguments else { return ExitCode::from(2) };
    // A thread that died alone would leave its text unanswered.
    std::panic::set_hook(Box::new(|_| std::process::exit(1)));
    serve(Path::new(folder)).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn serve(folder: &Path) -> Result<()> {
    let model = Arc::new(Model::load(folder)?);
    // The first call starts the library's own threads. Make it here, so that they inherit normal
    // priority.
    model.embed("")?;
    let (few, backlog) = (start_pool(&model, 0), start_pool(&model, BACKLOG_NICENESS));
    for line in io::stdin().lines() {
        let request: Request = serde_json::from_str(&line?)?;
        match request.purpose {
            Purpose::Query => model.answer(&request)?,
            Purpose::FewPassages => few.send(request)?,
            Purpose::Backlog => backlog.send(request)?,
        }
    }
    Ok(())
}

fn start_pool(model: &Arc<Model>, niceness: i32) -> mpsc::Sender<Request> {
    let (queue, queued) = mpsc::channel();
    let queued = Arc::new(Mutex::new(queued));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    for _ in 0..cores.min(MAX_THREADS) {
        let (model, queued) = (model.clone(), queued.clone());
        std::thread::spawn(move || {
            // On Linux this lowers only this thread, so a query gets a core at once.
            let _ = rustix::process::nice(niceness);
            for request in std::iter::from_fn(|| lock(&queued).recv().ok()) {
                if model.answer(&request).is_err() {
                    std::process::exit(1);
                }
            }
        });
    }
    queue
}

impl Model {
    fn load(folder: &Path) -> Result<Self> {
        let mut tokenizer = Tokenizer::from_file(folder.join(TOKENIZER.name))?;
        let truncation = TruncationParams { max_length: MAX_TOKENS, ..Default::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation))?;
        let config = serde_json::from_slice(&fs::read(folder.join(CONFIG.name))?)?;
        let weights = fs::read(folder.join(WEIGHTS.name))?;
        let weights = VarBuilder::from_buffered_safetensors(weights, DTYPE, &Device::Cpu)?;
        Ok(Self { tokenizer, bert: BertModel::load(weights, &config)? })
    }

    fn answer(&self, request: &Request) -> Result<()> {
        let answer = Answer { id: request.id, vector: self.embed(&request.text)? };
        Ok(io::stdout().lock().write_all((serde_json::to_string(&answer)? + "\n").as_bytes())?)
    }

    /// The mean of the tokens' vectors, scaled to length 1.
    fn embed(&self, text: &str) -> Result<Vec<f32>> {
        let tokens = self.tokenizer.encode_fast(text, true)?;
        let ids = Tensor::new(tokens.get_ids(), &Device::Cpu)?.unsqueeze(0)?;
        let mean = self.bert.forward(&ids, &ids.zeros_like()?, None)?.squeeze(0)?.mean(0)?;
        Ok(mean.broadcast_div(&mean.sqr()?.sum_all()?.sqrt()?)?.to_vec1()?)
    }
}
