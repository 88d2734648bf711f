"""As much of a W&B server as its client needs to make, resume and finish a run. It listens on loopback only."""

import gzip
import json
import os
import threading
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Run:
    fields: dict = field(default_factory=dict)
    # Every row that was sent, even at an offset that had one.
    history: list = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    refuses_points: bool = False
    is_deleted: bool = False
    # The server takes a request about this run, and gives no answer before it shuts down.
    hangs: bool = False

    def series(self, tag):
        return [(row["_step"], row[tag]) for row in self.history if tag in row]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
        if self.path.endswith("/file_stream"):
            run = self.server.runs[self.path.split("/")[-2]]
            if run.refuses_points:
                self.send_error(400)
                return
            self.reply(200, self.take_lines(run, request.get("files", {})))
            return
        query, variables = request["query"], request.get("variables") or {}
        run = self.server.runs.get(variables.get("name") or variables.get("id")) or Run()
        if run.hangs:
            self.server.is_over.wait()
        elif run.is_deleted and "upsertBucket" in query:
            self.reply(409, {"errors": [{"message": "run was previously created and deleted; try a new run name"}]})
        else:
            self.reply(200, {"data": self.answer(query, variables)})

    def reply(self, status, answer):
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def take_lines(self, run, files):
        run.history += map(json.loads, files.get("wandb-history.jsonl", {}).get("content", []))
        for line in files.get("wandb-summary.json", {}).get("content", []):
            run.summary = json.loads(line)
        return {}

    def answer(self, query, variables):
        runs = self.server.runs
        if "upsertBucket" in query:
            name = variables.get("name") or variables["id"]
            runs[name].fields |= {key: value for key, value in variables.items() if value is not None}
            project = {"name": runs[name].fields["project"], "entity": {"name": "me"}}
            return {"upsertBucket": {"bucket": {"id": name, "name": name, "project": project}}}
        if "createRunFiles" in query:
            return {"createRunFiles": {"runID": variables["run"], "uploadHeaders": [], "files": []}}
        if "RunResumeStatus" in query:
            run = runs[variables["name"]]
            return {"model": {"bucket": self.state_of(run) if run.fields and not run.is_deleted else None}}
        return {"viewer": {"id": "me", "entity": "me", "username": "me"}}

    def state_of(self, run):
        return {
            "name": run.fields["name"],
            "config": run.fields["config"],
            "summaryMetrics": json.dumps(run.summary),
            "historyLineCount": len(run.history),
            "historyTail": json.dumps([json.dumps(row) for row in run.history[-1:]]),
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "logLineCount": 0,
            "wandbConfig": '{"t": 1}',
        }

    def log_message(self, *arguments):
        """Keeps the tests' output clean."""


@contextmanager
def wandb_server():
    """Gives the address, and the runs by their ids."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.runs = defaultdict(Run)
        server.is_over = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", server.runs
        finally:
            server.is_over.set()
            server.shutdown()


@contextmanager
def local_trackers(monkeypatch, tmp_path):
    """Keeps the clients of W&B and MLflow on this machine, and gives the runs of the W&B server."""
    for name in [name for name in os.environ if name.startswith(("WANDB_", "MLFLOW_"))]:
        monkeypatch.delenv(name)
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "wandb-home"))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    with wandb_server() as (address, runs):
        monkeypatch.setenv("WANDB_BASE_URL", address)
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        yield runs
