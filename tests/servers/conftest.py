"""Real servers on loopback, each with SmolLM2-135M as our own code converts it.

`make test-servers` installs them, and names their folder in ROWSIGHT_TEST_SERVERS.
"""

import json
import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest

import toolkit
from tests.postgres import free_port
from toolkit.models import weights

PROGRAMS = os.environ.get("ROWSIGHT_TEST_SERVERS")
collect_ignore_glob = [] if PROGRAMS else ["test_*.py"]

CONTEXT = 1024
THREADS = 1  # several wait for each other, and crawl on a busy machine
KEY = "sk-servers-0123456789"
CHATML = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"
    "<|im_start|>assistant\n"
)
# Left alone, LiteLLM fetches each of these from the internet.
LITELLM_LISTS = (
    "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS AUTOROUTER_PRESETS BLOG_POSTS POLICY_TEMPLATES"
)


class Program:
    """An installed program, with a port and a home of its own and none of the user's settings."""

    def __init__(self, path, folders):
        self.path, self.home = Path(PROGRAMS, path).resolve(), folders.mktemp(Path(path).name)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {"HOME": str(self.home), "PATH": os.defpath, "OMP_WAIT_POLICY": "PASSIVE"}

    def run(self, *arguments):
        subprocess.run([self.path, *arguments], cwd=self.home, env=self.env, check=True)

    @contextmanager
    def serving(self, *arguments, health):
        log = self.home / "server.log"
        with log.open("wb") as output:
            options = {"cwd": self.home, "env": self.env, "stdout": output, "stderr": output}
            process = subprocess.Popen([self.path, *map(str, arguments)], **options)
        try:
            while not self._answers(health):
                assert process.poll() is None, log.read_text(encoding="utf-8")
                time.sleep(0.2)
            yield
        finally:
            process.terminate()
            process.wait()

    def _answers(self, path):
        try:
            return httpx2.get(self.url + path, trust_env=False).is_success
        except httpx2.TransportError:
            return False

    def model(self, name):
        return toolkit.Model(name, base_url=f"{self.url}/v1", api_key=KEY, prices=(0, 0))


@contextmanager
def run_ollama(program, gguf_file):
    program.env |= {"OLLAMA_HOST": program.url, "OLLAMA_NO_CLOUD": "1"}
    settings = f"PARAMETER num_ctx {CONTEXT}\nPARAMETER num_thread {THREADS}\n"
    recipe = f'FROM {gguf_file}\nTEMPLATE """{CHATML}"""\n{settings}'
    (program.home / "Modelfile").write_text(recipe, encoding="utf-8")
    with program.serving("serve", health="/api/version"):
        program.run("create", "ollama")
        yield


def run_llama_cpp(program, gguf_file):
    where = ["--host", "127.0.0.1", "--port", program.port, "--api-key", KEY, "--offline"]
    what = ["--model", gguf_file, "--alias", "llama.cpp", "--ctx-size", CONTEXT]
    return program.serving(*where, *what, "--parallel", 1, "--threads", THREADS, health="/health")


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    paths = ["ollama/bin/ollama", "llama.cpp/bin/llama-server", "litellm/bin/litellm"]
    return {path.partition("/")[0]: Program(path, tmp_path_factory) for path in paths}


@pytest.fixture(scope="session", params=["ollama", "llama.cpp"])
def direct(request, programs):
    """The model at one server, and named after it. Only one of the two runs at a time."""
    gguf_file = weights.find("local:HuggingFaceTB/SmolLM2-135M-Instruct").fetch()
    run = run_ollama if request.param == "ollama" else run_llama_cpp
    with run(programs[request.param], gguf_file):
        yield programs[request.param].model(request.param)


@pytest.fixture(scope="session")
def litellm(programs):
    program = programs["litellm"]
    program.env |= {f"LITELLM_LOCAL_{name}": "True" for name in LITELLM_LISTS.split()}
    routes = {
        "ollama": {"model": "ollama_chat/ollama", "api_base": programs["ollama"].url},
        "llama.cpp": {"model": "openai/llama.cpp", "api_base": f"{programs['llama.cpp'].url}/v1"},
    }
    config = {
        "model_list": [
            {"model_name": name, "litellm_params": route | {"api_key": KEY}}
            for name, route in routes.items()
        ],
        "general_settings": {"master_key": KEY},
        "litellm_settings": {"telemetry": False},
    }
    (program.home / "config.yaml").write_text(json.dumps(config), encoding="utf-8")
    where = ["--host", "127.0.0.1", "--port", program.port]
    with program.serving(*where, "--config", "config.yaml", health="/health/liveliness"):
        yield program


@pytest.fixture
def proxied(litellm, direct):
    return litellm.model(direct.name)


@pytest.fixture(params=["direct", "proxied"])
def model(request, direct):
    return request.getfixturevalue(request.param)
