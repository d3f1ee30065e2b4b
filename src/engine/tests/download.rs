use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::Mutex;
use serde_json::json;

use crate::engine::store::Store;
use crate::engine::tests::tiny_gguf::TinyGguf;
use crate::engine::tests::{Rig, refusal};
use crate::protocol::engine::Failure;

const MODEL: &str = "acme/tiny";

/// A hub that serves the rig's model.
#[derive(Default)]
struct Mock {
    /// After how many bytes each coming request for the weights is dropped.
    drops: Vec<usize>,
    ignores_ranges: bool,
    /// Sends requests on to a store with ETags of its own, as the real hub does.
    redirects: bool,
    /// The repository has another name by now.
    renamed: bool,
    corrupts: bool,
    /// The answer to everything.
    status: Option<u16>,
    /// Where each request for the weights asked to start.
    starts: Vec<usize>,
}

impl Mock {
    fn serve(self) -> (Rig, Arc<Mutex<Self>>) {
        let mut rig = Rig::new();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        rig.env.insert("HF_ENDPOINT".into(), format!("http://{}/", listener.local_addr().unwrap()));
        rig.env.insert("HF_TOKEN".into(), "pass".into());
        let mock = Arc::new(Mutex::new(self));
        let (shared, folder) = (mock.clone(), rig.file(""));
        std::thread::spawn(move || listener.incoming().flatten().for_each(|peer| shared.lock().answer(peer, &folder)));
        (rig, mock)
    }

    fn answer(&mut self, mut peer: TcpStream, folder: &Path) {
        let head: Vec<_> = BufReader::new(&peer).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
        let header = |start: &str| head.iter().find_map(|line| line.strip_prefix(start));
        let [method, path, _] = head[0].split(' ').collect::<Vec<_>>()[..] else { panic!("{head:?}") };
        if path == "/api/models/acme/tiny" && self.status.is_none() {
            let names = fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
            let listing = json!({ "siblings": names.map(|name| json!({ "rfilename": name })).collect::<Vec<_>>() });
            return write!(peer, "HTTP/1.1 200 X\r\nconnection: close\r\n\r\n{listing}").unwrap();
        }
        if self.renamed && path.starts_with("/acme/") {
            return write!(peer, "HTTP/1.1 307 X\r\nconnection: close\r\nlocation: /new{path}\r\n\r\n").unwrap();
        }
        let (stored, path) = (path.strip_prefix("/store/"), path.trim_start_matches("/new"));
        let name = path.strip_prefix("/acme/tiny/resolve/main/").or(stored);
        let file = name.and_then(|name| fs::read(folder.join(name)).ok());
        let allowed = name.is_some() && header("authorization: ") == Some("Bearer pass");
        let asked = header("range: bytes=").and_then(|range| range.strip_suffix('-')?.parse().ok());
        let start = asked.filter(|_| !self.ignores_ranges);
        let status = self.status.unwrap_or(match (&file, start) {
            _ if !allowed => 401,
            (None, _) => 404,
            (_, None) => 200,
            (_, Some(_)) => 206,
        });
        let (mut file, start) = (file.unwrap_or_default(), start.unwrap_or(0));
        let tag = hex::encode(digest(&SHA256, &file));
        if self.redirects && stored.is_none() && status < 300 {
            let headers = format!("location: /store/{}\r\nx-linked-etag: \"{tag}\"", name.unwrap());
            return write!(peer, "HTTP/1.1 302 X\r\nconnection: close\r\n{headers}\r\n\r\n").unwrap();
        }
        let tag = if self.redirects { blake3::hash(&file).to_string() } else { tag };
        if self.corrupts && asked.is_some() {
            *file.last_mut().unwrap() ^= 1;
        }
        let (size, mut body) = (file.len(), &file[start..]);
        let mut reply = format!("HTTP/1.1 {status} X\r\nconnection: close\r\netag: \"{tag}\"\r\n");
        if status == 206 {
            reply += &format!("content-range: bytes {start}-{}/{size}\r\n", size - 1);
        }
        reply += &format!("content-length: {}\r\n\r\n", body.len());
        self.starts.extend(asked);
        if method == "HEAD" {
            body = &[];
        } else if asked.is_some() && !self.drops.is_empty() {
            body = &body[..self.drops.remove(0)];
        }
        peer.write_all(&[reply.as_bytes(), body].concat()).ok();
    }
}

#[track_caller]
fn outage(rig: &Rig) -> String {
    let error = rig.load(MODEL).map(drop).unwrap_err();
    assert!(!error.is::<Failure>(), "{error}");
    format!("{error:#}")
}

#[test]
fn a_model_is_announced_downloaded_once_and_then_needs_no_hub() {
    let (rig, hub) = Mock::default().serve();
    let window = || Store::new(MODEL, &rig.env).unwrap().config(&|_| Ok(())).unwrap().max_position_embeddings;
    assert_eq!((window(), hub.lock().starts.len()), (2048, 0));
    rig.load(MODEL).unwrap();
    let notice = rig.notices.borrow()[0].clone();
    assert!(notice.starts_with("downloading acme/tiny (") && notice.contains("KiB) from 127.0.0.1"), "{notice}");
    assert_eq!(rig.cached().len(), 1, "the original is removed");
    hub.lock().status = Some(503);
    rig.load(MODEL).unwrap();
    assert_eq!(window(), 2048);
    assert_eq!(rig.steps(), ["downloading", "quantising"]);
}

#[test]
fn a_dropped_download_resumes_at_once_while_it_gains_and_later_otherwise() {
    let (rig, hub) = Mock { drops: vec![1000, 500, 0], ..Mock::default() }.serve();
    assert!(outage(&rig).starts_with("cannot download acme/tiny from 127.0.0.1"));
    rig.load(MODEL).unwrap();
    assert_eq!(hub.lock().starts, [0, 1000, 1500, 1500]);
}

#[test]
fn a_file_that_changed_on_the_hub_is_not_joined_to_the_old_start() {
    let (rig, hub) = Mock { drops: vec![50_000, 0], ..Mock::default() }.serve();
    outage(&rig);
    let mut weights = fs::read(rig.file("model.safetensors")).unwrap();
    weights[40_000] ^= 1;
    fs::write(rig.file("model.safetensors"), weights).unwrap();
    rig.load(MODEL).unwrap();
    assert_eq!(hub.lock().starts, [0, 50_000, 0]);
}

#[test]
fn a_hub_that_ignores_ranges_still_gives_the_right_file() {
    let (rig, _hub) = Mock { drops: vec![1000], ignores_ranges: true, ..Mock::default() }.serve();
    rig.load(MODEL).unwrap();
    assert_eq!(rig.cached().len(), 1);
}

#[test]
fn an_unknown_model_is_refused_and_an_outage_is_not() {
    let (rig, hub) = Mock::default().serve();
    assert!(refusal(rig.load("acme/typo")).contains("HF_TOKEN"));
    fs::remove_file(rig.file("model.safetensors")).unwrap();
    assert!(refusal(rig.load(MODEL)).contains("has no model.safetensors"));
    hub.lock().status = Some(503);
    assert!(outage(&rig).contains("503"));
    hub.lock().status = Some(429);
    assert!(outage(&rig).contains("five minutes"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_named_and_the_download_is_kept_for_the_next_attempt() {
    let (rig, hub) = Mock::default().serve();
    let folder = rig.root.path().join("cache/mantisclaw/models/acme--tiny");
    fs::create_dir_all(&folder).unwrap();
    std::os::unix::fs::symlink("/dev/full", folder.join("unfinished")).unwrap();
    let cause = outage(&rig);
    assert!(cause.contains("acme--tiny") && cause.contains("No space left"), "{cause}");
    rig.load(MODEL).unwrap();
    assert_eq!(hub.lock().starts, [0]);
}

#[test]
fn a_download_that_does_not_match_its_checksum_is_deleted() {
    for (redirects, renamed) in [(false, false), (true, false), (true, true)] {
        let (rig, hub) = Mock { redirects, renamed, corrupts: true, ..Mock::default() }.serve();
        assert!(outage(&rig).contains("does not match its SHA-256"));
        assert!(rig.cached().is_empty());
        hub.lock().corrupts = false;
        rig.load(MODEL).unwrap();
    }
}

#[test]
fn a_hub_name_picks_a_gguf_file_by_quantisation_or_by_name() {
    let (rig, hub) = Mock { redirects: true, ..Mock::default() }.serve();
    fs::remove_file(rig.file("model.safetensors")).unwrap();
    for (name, window) in [("t-Q4_K_M", 401), ("t-Q4_K_S", 402), ("t-BF16", 403), ("tiny.f16", 404), ("mmproj-F16", 0)]
    {
        TinyGguf::new("qwen2").with("qwen2.context_length", window).save(&rig.file(&format!("{name}.gguf")));
    }
    let window = |name| Store::new(name, &rig.env)?.config(&|_| Ok(())).map(|it| it.max_position_embeddings);
    let names = [MODEL, "acme/tiny:q4_k_s", "acme/tiny/t-BF16.gguf", "acme/tiny:F16"];
    assert_eq!(names.map(|name| window(name).unwrap()), [401, 402, 403, 404]);
    assert!(refusal(window("acme/tiny:Q4_K")).contains("t-Q4_K_M.gguf"));
    assert!(refusal(window("acme/tiny/absent.gguf")).contains("has no absent.gguf"));
    assert!(refusal(window("acme/typo:Q8_0")).contains("HF_TOKEN"));
    assert!(hub.lock().starts.is_empty());

    rig.load("acme/tiny:F16").unwrap();
    fs::write(&rig.cached()[0], "GGUF").unwrap();
    rig.load("acme/tiny:F16").unwrap();
    hub.lock().status = Some(503);
    rig.load("acme/tiny:F16").unwrap();
    assert_eq!(window("acme/tiny:F16").unwrap(), 404);
    assert_eq!(rig.steps(), ["downloading", "rebuilding", "downloading"]);
}

#[test]
fn a_gguf_that_cannot_run_is_refused_before_it_is_downloaded() {
    let (rig, hub) = Mock::default().serve();
    TinyGguf::new("llama").with_text("tokenizer.ggml.pre", "novel").save(&rig.file("t.gguf"));
    assert!(refusal(rig.load("acme/tiny/t.gguf")).contains("pre-tokenizer"));
    assert!(hub.lock().starts.is_empty());
}
