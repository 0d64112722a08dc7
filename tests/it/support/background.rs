//! A command that keeps running, such as `watch`.

use std::{
    io::{BufRead, BufReader, Read},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

pub struct Background {
    process: Child,
    output: [Arc<Mutex<Vec<String>>>; 2],
}

/// Waits for something that should soon be true. The limit is generous, and is no measure of speed.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(
            start.elapsed() < Duration::from_secs(90),
            "never saw {what}"
        );
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn collect(stream: impl Read + Send + 'static) -> Arc<Mutex<Vec<String>>> {
    let lines = Arc::<Mutex<Vec<String>>>::default();
    let sink = lines.clone();
    std::thread::spawn(move || {
        BufReader::new(stream)
            .lines()
            .map_while(Result::ok)
            .for_each(|line| sink.lock().unwrap().push(line))
    });
    lines
}

impl Background {
    pub fn start(mut command: Command) -> Self {
        let mut process = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let output = [
            collect(process.stdout.take().unwrap()),
            collect(process.stderr.take().unwrap()),
        ];
        Self { process, output }
    }

    pub fn stdout(&self) -> Vec<String> {
        self.output[0].lock().unwrap().clone()
    }

    pub fn stderr(&self) -> String {
        self.output[1].lock().unwrap().join("\n")
    }

    /// Sends SIGTERM, and returns the exit code.
    pub fn stop(mut self) -> Option<i32> {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -TERM {}", self.process.id())])
                .status()
                .unwrap()
                .success()
        );
        self.process.wait().unwrap().code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("its stderr:\n{}", self.stderr());
        }
    }
}
