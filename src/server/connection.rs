//! Connections: how many, how slow, and TLS.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::serve::Listener;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{self, AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{self, JoinSet};
use tokio::time::timeout;
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::guard::Peer;
use crate::home::files::Stamp;

/// Leaves the agent half of the usual 1,024 descriptors. Further callers wait in the system's queue.
const MOST_CONNECTIONS: usize = 512;
/// For one other machine. A proxy on this one speaks for many.
const MOST_PER_PEER: usize = 256;
/// For a handshake, for a request's head, between requests, and for a client that has stopped reading.
const PATIENCE: Duration = Duration::from_secs(30);
const LINGER: Duration = Duration::from_secs(5);

/// A certificate and its key, read again when either file changes, as at a renewal.
pub struct Certificate {
    files: [PathBuf; 2],
    stamps: [Stamp; 2],
    acceptor: TlsAcceptor,
}

impl Certificate {
    pub fn load(files: [PathBuf; 2]) -> anyhow::Result<Self> {
        let (stamps, [cert, key]) = (files.each_ref().map(|file| Stamp::of(file)), &files);
        let chain = CertificateDer::pem_file_iter(cert).and_then(Iterator::collect);
        let chain = chain
            .with_context(|| format!("dashboard.tls.cert: {} cannot be read as a PEM certificate", cert.display()))?;
        let secret = PrivateKeyDer::from_pem_file(key).with_context(|| {
            format!("dashboard.tls.key: {} cannot be read as an unencrypted PEM key", key.display())
        })?;
        let builder =
            ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
        let config = builder.with_no_client_auth().with_single_cert(chain, secret).with_context(|| {
            format!("dashboard.tls: {} is not a certificate for the key {}", cert.display(), key.display())
        })?;
        Ok(Self { files, stamps, acceptor: Arc::new(config).into() })
    }

    fn acceptor(&mut self) -> TlsAcceptor {
        let stamps = self.files.each_ref().map(|file| Stamp::of(file));
        if stamps != self.stamps {
            self.stamps = stamps;
            match Self::load(self.files.clone()) {
                Ok(renewed) => *self = renewed,
                Err(error) => tracing::warn!("{error:#}. The last good certificate stays in use"),
            }
        }
        self.acceptor.clone()
    }
}

/// Never returns. Dropping it closes every connection.
pub async fn accept(mut listener: TcpListener, mut certificate: Option<Certificate>, router: Router) {
    let (mut open, mut peers) = (JoinSet::new(), HashMap::<task::Id, IpAddr>::new());
    loop {
        tokio::select! {
            (socket, peer) = Listener::accept(&mut listener), if open.len() < MOST_CONNECTIONS => {
                let peer = peer.ip().to_canonical();
                if peer.is_loopback() || peers.values().filter(|other| **other == peer).count() < MOST_PER_PEER {
                    let tls = certificate.as_mut().map(Certificate::acceptor);
                    peers.insert(open.spawn(greet(socket, tls, router.clone(), Peer(peer))).id(), peer);
                }
            }
            Some(ended) = open.join_next_with_id() => {
                peers.remove(&ended.map_or_else(|panic| panic.id(), |(id, ())| id));
            }
        }
    }
}

async fn greet(socket: TcpStream, tls: Option<TlsAcceptor>, router: Router, peer: Peer) {
    _ = socket.set_nodelay(true);
    let mut socket = TimeoutStream::new(socket);
    socket.set_write_timeout(Some(PATIENCE));
    let socket = pin!(socket);
    let Some(tls) = tls else { return converse(socket, router, peer).await };
    if let Ok(Ok(secured)) = Box::pin(timeout(PATIENCE, tls.accept(socket))).await {
        Box::pin(converse(secured, router, peer)).await;
    }
}

async fn converse(mut socket: impl AsyncRead + AsyncWrite + Unpin, router: Router, peer: Peer) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer);
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    _ = http.serve_connection(TokioIo::new(&mut socket), service).await;
    // Closing on unread data resets the connection, and a client that is still sending would never see its refusal.
    _ = socket.shutdown().await;
    _ = timeout(LINGER, io::copy(&mut socket, &mut io::sink())).await;
}
