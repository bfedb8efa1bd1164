"""The service in Triton, whose build in `nvidia-pytriton` has only the Python back end."""

import functools
import importlib.metadata
import sys
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import numpy as np
import tritonclient.grpc as triton

from . import tritonclient
from .servers import HOST, certificate, free_port, new_folder, start_program

_MOST_TENSORS = 5


def _backends(installed: Path) -> Path:
    """The package has a stub for each Python, and none in the back end's folder."""
    stubs = installed / "python_backend_stubs" / "{}.{}".format(*sys.version_info)
    folder = new_folder() / "python"
    folder.mkdir()
    for file in [*(installed / "backends" / "python").iterdir(), *stubs.iterdir()]:
        (folder / file.name).symlink_to(file)
    return folder.parent


def _repository() -> Path:
    def tensors(prefix: str, more: str) -> str:
        tensor = '{{name: "{}{}", data_type: TYPE_UINT8, dims: [-1]{}}}'
        return ", ".join(tensor.format(prefix, i, more) for i in range(_MOST_TENSORS))

    model = new_folder() / tritonclient.MODEL
    (model / "1").mkdir(parents=True)
    # The back end's Python ignores PYTHONPATH.
    (model / "1" / "model.py").write_text(
        f"import sys\nsys.path[:0] = {sys.path!r}\n"
        f"from {__package__}.triton_model import TritonPythonModel\n"
    )
    (model / "config.pbtxt").write_text(
        f'backend: "python" input [{tensors("in", ", optional: true")}]'
        f" output [{tensors('out', '')}] instance_group [{{kind: KIND_CPU}}]"
    )
    return model.parent


@functools.cache
def _address(core: int, tls: bool) -> str:
    package = importlib.metadata.distribution("nvidia-pytriton")
    installed, port = Path(str(package.locate_file("pytriton/tritonserver"))), free_port()
    cert, key = certificate()
    start_program(
        core,
        port,
        installed / "bin" / "tritonserver",
        f"--model-repository={_repository()}",
        f"--backend-directory={_backends(installed)}",
        "--disable-auto-complete-config",
        "--allow-http=false",
        "--allow-metrics=false",
        "--exit-timeout-secs=0",
        f"--grpc-address={HOST}",
        f"--grpc-port={port}",
        f"--grpc-use-ssl={tls}",
        f"--grpc-server-cert={cert}",
        f"--grpc-server-key={key}",
    )
    return f"{HOST}:{port}"


class Client(tritonclient.Client):
    def address(self) -> str:
        return _address(self.server_core, self.workload.tls)


class SharedMemoryClient(Client):
    """Looks up through system shared memory, and leaves the result there."""

    def connect(self, client: int) -> None:
        super().connect(client)
        workload = self.workload
        sent, received = 4 * workload.keys_per_call, 4 * workload.values().size
        region = SharedMemory(create=True, size=received + sent)
        self.cleanup.callback(region.unlink)
        self.client.register_system_shared_memory(region.name, f"/{region.name}", region.size)
        self.cleanup.callback(self.client.unregister_system_shared_memory, region.name)
        memory = np.memmap(f"/dev/shm/{region.name}", mode="r+").view(np.ndarray)
        self._pooled = memory[:received].view(np.float32)
        self._keys = memory[received:].view(np.int32)
        self._input = triton.InferInput("in0", [sent], "UINT8")
        self._input.set_shared_memory(region.name, sent, offset=received)
        self._output = triton.InferRequestedOutput("out0")
        self._output.set_shared_memory(region.name, received)

    def lookup(self, keys: np.ndarray) -> np.ndarray:
        self._keys[:] = keys
        self.client.infer(
            tritonclient.MODEL, [self._input], outputs=[self._output], request_id="lookup"
        )
        return self._pooled
