// Every Node.js of a test run loads this first. It makes Jest, Vitest, Mocha and node:test report to the runner.
"use strict";

const { EventEmitter } = require("events");
const fs = require("fs");

const OPTION = `--require=${__filename}`;

/** What a test runner starts is part of its tests, and so must not report. */
function leaveChildrenAlone() {
  const rest = (process.env.NODE_OPTIONS || "").split(OPTION).join("").trim();
  if (rest) process.env.NODE_OPTIONS = rest;
  else delete process.env.NODE_OPTIONS;
}

/** The channel is opened now, since a test may replace the functions of `fs`. */
function reporter(channel) {
  const { writeSync } = fs;
  const descriptor = fs.openSync(`${__dirname}/${channel}`, "a");
  return (file, titles, outcome, group) => {
    const name = titles.map((title) => (group ? `${title} > ` : title)).join(group ? "" : " > ");
    const text = Buffer.from(name.slice(0, 600)).toString();
    writeSync(descriptor, `${JSON.stringify({ file, name: text, outcome, group })}\n`);
  };
}

/** Shows `listen` each event of the objects of one class. */
function overhear(prototype, listen) {
  const own = prototype === EventEmitter.prototype && prototype.emit;
  function emit(...event) {
    listen(this, event[0], event[1]);
    return (own || EventEmitter.prototype.emit).apply(this, event);
  }
  Object.defineProperty(prototype, "emit", { value: emit, writable: true, configurable: true });
}

/** Adds options before any `--`. If the command names a file for the report, that is copied to the channel. */
function askForReport(channel, optionsFor) {
  leaveChildrenAlone();
  const { argv } = process;
  const at = argv.findIndex((word) => /^--output-?file(\.json)?(=|$)/i.test(word));
  if (at < 0) {
    const end = argv.includes("--") ? argv.indexOf("--") : argv.length;
    argv.splice(end, 0, ...optionsFor(`${__dirname}/${channel}`));
    return;
  }
  const file = argv[at].split("=")[1] || argv[at + 1];
  process.on("exit", () => {
    const text = fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "";
    if (text.startsWith("{")) fs.appendFileSync(`${__dirname}/${channel}`, text);
  });
}

function watchMocha() {
  const report = reporter("mocha");
  const outcomes = new Map([["pass", "passed"], ["fail", "failed"], ["pending", "skipped"]]);
  let outermost;
  overhear(EventEmitter.prototype, (emitter, event, test) => {
    if (!outermost && event === "start" && /Runner$/.test(emitter.constructor.name)) {
      outermost = emitter;
      leaveChildrenAlone();
    }
    if (emitter !== outermost || !outcomes.has(event) || !test || typeof test.fullTitle !== "function") return;
    if (test.type !== "hook") report(test.file, [test.fullTitle()], outcomes.get(event), false);
  });
}

function watchNodeTest(script) {
  const isOneFile = Boolean(process.env.NODE_TEST_CONTEXT);
  const titles = [];
  let report = isOneFile ? reporter("node") : undefined;
  let outermost;
  let hasTests = false;
  if (isOneFile) {
    leaveChildrenAlone();
    // A file with no test in it is one test. If it fails, it may have tests that were never reached.
    process.on("exit", (status) => {
      if (!hasTests) report(script, [], status ? "failed" : "passed", Boolean(status));
    });
  }
  overhear(require("stream").Readable.prototype, (stream, event, test) => {
    if (typeof event !== "string" || !event.startsWith("test:") || !test) return;
    if (!outermost && stream.constructor.name === "TestsStream") {
      outermost = stream;
      report = report || reporter("node");
      leaveChildrenAlone();
    }
    if (stream !== outermost) return;
    if (event === "test:start") titles[test.nesting] = test.name;
    if (event !== "test:pass" && event !== "test:fail") return;
    hasTests = true;
    const file = isOneFile ? script : (test.file || script || "").replace("file://", "");
    const isSkipped = [test.skip, test.todo].some((why) => why !== undefined && why !== false);
    const outcome = isSkipped ? "skipped" : event === "test:pass" ? "passed" : "failed";
    const isSuite = Boolean(test.details && test.details.type === "suite");
    if (!isSuite || isSkipped) report(file, [...titles.slice(0, test.nesting), test.name], outcome, isSuite);
  });
}

/** A package's script may set NODE_OPTIONS, which would leave this hook out. */
function keepInScripts() {
  const { prototype } = require("child_process").ChildProcess;
  const { spawn } = prototype;
  prototype.spawn = function (options) {
    const at = options.args.indexOf("-c") + 1;
    if (at && options.args[at]) {
      options.args[at] = options.args[at].replace(/(^|[\s;&|(])NODE_OPTIONS=/g, `$&${OPTION}\\ `);
    }
    return spawn.call(this, options);
  };
}

function start() {
  const script = process.argv[1] && fs.existsSync(process.argv[1]) ? fs.realpathSync(process.argv[1]) : "";
  const options = process.execArgv.join(" ");
  if (/\/(jest(-cli)?\/bin\/jest|(react-scripts|craco(\/dist)?)\/scripts\/test)\.js$/.test(script)) {
    askForReport("jest", (file) => ["--json", `--outputFile=${file}`]);
  } else if (/\/vitest\/vitest\.mjs$/.test(script)) {
    const usual = process.argv.some((word) => word.startsWith("--reporter")) ? [] : ["--reporter=default"];
    askForReport("vitest", (file) => [...usual, "--reporter=json", `--outputFile.json=${file}`]);
  } else if (/\/mocha\/(bin\/[^/]+|lib\/cli\/cli\.[cm]?js)$/.test(script)) {
    watchMocha();
  } else if (/\/(np[mx]-cli|yarn|pnpm|corepack)(\.[cm]?js)?$/.test(script)) {
    keepInScripts();
  } else if (!process.execArgv.includes("--test") || /isolation[= ]none/.test(options)) {
    // Otherwise each file runs in a child, which reports for itself.
    watchNodeTest(script);
  }
}

if (require("worker_threads").isMainThread && !process.permission && fs.existsSync(`${__dirname}/node`)) start();
