//! Steady requests to the seven applications, through their NodePorts.

use serde_json::json;
use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

/// In the order of their ports.
pub const APPS: [(&str, Protocol); 7] = [
    ("nginx", Protocol::Http("/index.html")),
    ("redis", Protocol::Redis),
    ("postgres", Protocol::Postgres),
    ("flask", Protocol::Http("/")),
    ("nodejs", Protocol::Http("/")),
    ("java", Protocol::Http("/index.html")),
    ("prometheus", Protocol::Http("/api/v1/query?query=up")),
];
/// How many records each application that holds some is filled with.
const ITEMS: usize = 30_000;
const EVERY: Duration = Duration::from_millis(500);
pub const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub enum Protocol {
    Http(&'static str),
    Redis,
    Postgres,
}

pub struct Client {
    app: &'static str,
    port: u16,
    protocol: Protocol,
    http: ureq::Agent,
    connection: Option<BufReader<TcpStream>>,
}

impl Client {
    pub fn new(app: &str) -> Self {
        Self::of_copy(app, 0)
    }

    /// Of one of several copies of the set.
    pub fn of_copy(app: &str, copy: u16) -> Self {
        let place = APPS.iter().position(|(name, _)| *name == app).unwrap();
        let http = ureq::Agent::config_builder().proxy(None).timeout_global(Some(PATIENCE)).build().into();
        let (app, protocol) = APPS[place];
        Self { app, port: 30_101 + 10 * copy + place as u16, protocol, http, connection: None }
    }

    pub fn request(&mut self) -> io::Result<()> {
        match self.protocol {
            Protocol::Http(path) => self.get(path),
            Protocol::Redis => self.redis("INCR visits").map(drop),
            Protocol::Postgres => self.postgres("SELECT count(*) FROM pg_class"),
        }
    }

    /// Gives it text, JSON and bytes that do not compress. nginx, Java and Prometheus have no place for any.
    pub fn fill(&mut self) -> io::Result<()> {
        match self.app {
            "flask" | "nodejs" => self.get("/fill"),
            "postgres" => {
                self.postgres("CREATE UNLOGGED TABLE notes (id int PRIMARY KEY, body bytea)")?;
                (0..ITEMS).step_by(5000).try_for_each(|first| {
                    self.postgres(&format!(
                        "INSERT INTO notes SELECT n, substr(text, 1 + n * 7919 % 30000, 500) FROM generate_series({first}, \
                         {first} + 4999) n, pg_read_binary_file('/usr/share/common-licenses/GPL-3') text"
                    ))
                })
            }
            "redis" => self.fill_redis(),
            _ => Ok(()),
        }
    }

    fn fill_redis(&mut self) -> io::Result<()> {
        let (text, mut connection) = (include_str!("../../LICENSE"), self.connect()?);
        let mut noise = File::open("/dev/urandom")?;
        for first in (0..ITEMS).step_by(500) {
            let mut commands = Vec::new();
            for n in first..first + 500 {
                let mut value = json!({"id": n, "text": &text[n * 7919 % 10_000..][..600]}).to_string().into_bytes();
                if n % 5 == 0 {
                    noise.read_exact(&mut value)?;
                }
                write!(commands, "*3\r\n$3\r\nSET\r\n$5\r\n{n:05}\r\n${}\r\n", value.len())?;
                commands.extend(value.iter().chain(b"\r\n"));
            }
            connection.get_mut().write_all(&commands)?;
            connection.read_exact(&mut [0; 500 * "+OK\r\n".len()])?;
        }
        Ok(())
    }

    /// Of one that is filled. Nine requests in ten are for the same few records, and the tenth for any.
    pub fn fetch(&mut self, count: usize) -> io::Result<()> {
        let item = count * 7919 % if count.is_multiple_of(10) { ITEMS - 1 } else { 300 };
        match self.app {
            "flask" | "nodejs" => self.get(&format!("/item/{item}")),
            "postgres" => self.postgres(&format!("SELECT body FROM notes WHERE id = {item}")),
            "redis" => self.redis(&format!("BITCOUNT {item:05}")).map(drop),
            _ => self.request(),
        }
    }

    fn get(&self, path: &str) -> io::Result<()> {
        let answer = self.http.get(format!("http://127.0.0.1:{}{path}", self.port)).call();
        answer.and_then(|mut answer| answer.body_mut().read_to_vec()).map(drop).map_err(io::Error::other)
    }

    /// For a command whose answer is a number.
    pub fn redis(&mut self, command: &str) -> io::Result<u64> {
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        connection.get_mut().write_all(format!("{command}\r\n").as_bytes())?;
        let mut answer = String::new();
        connection.read_line(&mut answer)?;
        let number = answer.trim().strip_prefix(':').and_then(|number| number.parse().ok());
        let number = number.ok_or_else(|| io::Error::other(format!("Redis answered {answer:?}")))?;
        self.connection = Some(connection);
        Ok(number)
    }

    fn postgres(&mut self, query: &str) -> io::Result<()> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                let mut connection = self.connect()?;
                exchange(&mut connection, b"", b"\0\x03\0\0user\0postgres\0\0")?;
                connection
            }
        };
        exchange(&mut connection, b"Q", format!("{query}\0").as_bytes())?;
        self.connection = Some(connection);
        Ok(())
    }

    fn connect(&self) -> io::Result<BufReader<TcpStream>> {
        let stream = TcpStream::connect(("127.0.0.1", self.port))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(BufReader::new(stream))
    }
}

/// Sends PostgreSQL a message, and reads until it is ready for the next.
fn exchange(connection: &mut BufReader<TcpStream>, kind: &[u8], body: &[u8]) -> io::Result<()> {
    connection.get_mut().write_all(&[kind, &(body.len() as u32 + 4).to_be_bytes(), body].concat())?;
    loop {
        let mut header = [0; 5];
        connection.read_exact(&mut header)?;
        let [kind, length @ ..] = header;
        let mut body = vec![0; u32::from_be_bytes(length).saturating_sub(4) as usize];
        connection.read_exact(&mut body)?;
        match kind {
            b'Z' => return Ok(()),
            b'E' => return Err(io::Error::other(String::from_utf8_lossy(&body).into_owned())),
            _ => {}
        }
    }
}

/// It ends when this is dropped.
pub struct Traffic {
    /// For each application, how long each request took. One that failed counts as the longest wait.
    times: [Arc<Mutex<Vec<Duration>>>; APPS.len()],
    ended: Arc<AtomicBool>,
}

impl Traffic {
    pub fn start() -> Self {
        let traffic = Self { times: Default::default(), ended: Arc::default() };
        for ((app, _), times) in APPS.into_iter().zip(traffic.times.clone()) {
            let (mut client, ended) = (Client::new(app), traffic.ended.clone());
            thread::spawn(move || {
                while !ended.load(Ordering::Relaxed) {
                    let began = Instant::now();
                    let took = client.request().map_or(PATIENCE, |()| began.elapsed());
                    times.lock().unwrap().push(took);
                    thread::sleep(EVERY.saturating_sub(began.elapsed()));
                }
            });
        }
        traffic
    }

    /// Those since the last call, for each application.
    pub fn take_times(&self) -> [Vec<Duration>; APPS.len()] {
        self.times.each_ref().map(|times| std::mem::take(&mut *times.lock().unwrap()))
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.ended.store(true, Ordering::Relaxed);
    }
}
