"""OpenAI's Batch API on the scripted provider: shuffled output, and failures in their own file."""

import email
import json
import random

from tests.provider import Reply, Request, error

EXPIRED = {"code": "batch_expired", "message": "This request could not be executed in time."}


class BatchApi:
    """A batch ends when it is looked at, unless `held`. `fate` may expire or lose a request."""

    def __init__(self, provider):
        self.provider, self.files, self.batches = provider, {}, {}
        self.held, self.queue_limit = False, None
        self.looks_pending = 0  # as at Azure: a file is pending until looked at so many times
        self.refuses_batches = False
        self.fate = lambda request: "answered"
        self.answered, self.deleted = [], set()
        provider.routes |= {"/v1/files": self._files, "/v1/batches": self._batches}

    @property
    def sizes(self):
        return [len(self._lines(batch)) for batch in self.batches.values()]

    def _lines(self, batch):
        return [json.loads(line) for line in self.files[batch["input_file_id"]].splitlines()]

    def _store(self, text):
        self.files[file_id := f"file-{len(self.files)}"] = text
        return file_id

    def _files(self, request):
        if request.method != "POST":
            file_id = request.path.split("/")[3]
            if file_id in self.deleted:
                return error(404, "No such file")
            if request.method == "DELETE":
                self.deleted.add(file_id)
            if request.path.endswith("/content"):
                return Reply(self.files[file_id])
            self.looks_pending = max(0, self.looks_pending - 1)
            return self._described(file_id)
        head = f"Content-Type: {request.headers['content-type']}\n\n".encode()
        parts = email.message_from_bytes(head + request.content).get_payload()
        file = next(part for part in parts if part.get_filename())
        return self._described(self._store(file.get_payload(decode=True).decode()))

    def _described(self, file_id):
        return Reply({"id": file_id, "status": "pending" if self.looks_pending else "processed"})

    def _batches(self, request):
        batch_id, action = [*request.path.partition("?")[0].split("/")[3:], "", ""][:2]
        if not batch_id and request.method == "GET":
            return Reply({"data": [*self.batches.values()][::-1]})
        if not batch_id and (self.looks_pending or self.refuses_batches):
            return error(400, "The file is not ready.", code="invalidPayload")
        if not batch_id:
            batch_id = f"batch-{len(self.batches)}"
            self.batches[batch_id] = request.body | {"id": batch_id, "status": "in_progress"}
            return Reply(self.batches[batch_id])
        if not (batch := self.batches.get(batch_id)):
            return error(404, "No such batch")
        if action == "cancel":
            batch["status"] = "cancelled"
        elif batch["status"] == "in_progress" and not self.held:
            batch |= self._ending(self._lines(batch))
        return Reply(batch)

    def _ending(self, lines):
        assert len({line["custom_id"] for line in lines}) == len(lines)
        if self.queue_limit and len(lines) > self.queue_limit:
            fault = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}
            return {"status": "failed", "errors": {"data": [fault]}}
        outputs = [output for line in lines if (output := self._output(line))]
        random.Random(0).shuffle(outputs)
        good = [o for o in outputs if o["response"] and o["response"]["status_code"] == 200]
        files = {"output_file_id": good, "error_file_id": [o for o in outputs if o not in good]}
        status = "expired" if any(output["error"] for output in outputs) else "completed"
        return {"status": status} | {
            name: self._store("\n".join(map(json.dumps, content)))
            for name, content in files.items()
            if content
        }

    def _output(self, line):
        request = Request("POST", line["url"], {}, json.dumps(line["body"]).encode())
        match self.fate(request):
            case "lost":
                return None
            case "expired":
                return {"custom_id": line["custom_id"], "response": None, "error": EXPIRED}
        self.answered.append(request)
        reply = self.provider.reply_to(request)
        response = {"status_code": reply.status, "body": reply.body}
        return {"custom_id": line["custom_id"], "response": response, "error": None}
