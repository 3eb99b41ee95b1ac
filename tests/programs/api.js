// An HTTPS origin on 9444 that speaks HTTP/2, HTTP/1.1 and WebSocket, and echoes `Authorization` in many ways.
// It logs to ./api.log. A host that ./behind.json gives a port is passed on to that port, as a front end would.
const fs = require("fs");
const http = require("http");
const http2 = require("http2");
const zlib = require("zlib");
const { WebSocketServer } = require("ws");

const PACKERS = { gzip: zlib.gzipSync, deflate: zlib.deflateSync, br: zlib.brotliCompressSync };
const pause = () => new Promise((resolve) => setTimeout(resolve, 5));
let release = () => {};

function log(request) {
  const host = request.headers[":authority"] ?? request.headers.host;
  const login = request.headers.authorization ?? request.headers["x-api-key"] ?? "-";
  fs.appendFileSync("api.log", `${host} ${request.method} ${request.url} ${login}\n`);
  return { host, login };
}

function passOn(request, response, host, port) {
  const own = Object.entries(request.headers).filter(([name]) => !name.startsWith(":"));
  const headers = { ...Object.fromEntries(own), host, "x-forwarded-proto": "https" };
  const onward = http.request({ host: "127.0.0.1", port, method: request.method, path: request.url, headers }, (reply) => {
    for (const name of ["connection", "keep-alive", "transfer-encoding"]) delete reply.headers[name];
    reply.pipe(response.writeHead(reply.statusCode, reply.headers));
  });
  request.pipe(onward);
}

async function answer(request, response) {
  const { host, login } = log(request);
  const port = fs.existsSync("behind.json") && JSON.parse(fs.readFileSync("behind.json"))[host];
  if (port) return passOn(request, response, host, port);
  const [path, query] = request.url.split("?");
  const echo = `<${login}>\n`;
  if (path === "/echo") {
    response.end(echo);
  } else if (path === "/echo/bytes") {
    for (const letter of echo) {
      response.write(letter);
      await pause();
    }
    response.end();
  } else if (path === "/echo/packed") {
    response.writeHead(200, { "content-encoding": query }).end(PACKERS[query](echo));
  } else if (path === "/echo/head") {
    response.writeHead(200, { "x-echo": login, trailer: "x-late", [`x-${login.split(" ").pop()}`]: "name" });
    response.addTrailers({ "x-late": login });
    response.end();
  } else if (path === "/echo/range") {
    response.end(`${request.headers.range ?? "whole"}\n`);
  } else if (path === "/redirect") {
    response.writeHead(302, { location: query }).end();
  } else if (path === "/zeros") {
    response.end(Buffer.alloc(Number(query)));
  } else if (path === "/count") {
    let bytes = 0;
    for await (const chunk of request) bytes += chunk.length;
    response.end(`got ${bytes}\n`);
  } else if (path === "/events") {
    release = () => response.end("second\n");
    response.write("first\n");
  } else if (path === "/release") {
    release();
    response.end();
  } else {
    response.writeHead(200, { "content-type": "text/plain" }).end(`hello over HTTP/${request.httpVersion}\n`);
  }
}

const pem = fs.readFileSync("server.pem");
const server = http2.createSecureServer({ cert: pem, key: pem, allowHTTP1: true }, answer);
new WebSocketServer({ server, perMessageDeflate: { threshold: 0 } }).on("connection", (socket, request) => {
  const { login } = log(request);
  socket.on("message", (message) => {
    socket.send(`${message} <${login.slice(0, 12)}`, { fin: false });
    socket.send(`${login.slice(12)}>`);
  });
});
server.listen(9444, "127.0.0.1");
