"""The block `embedding`: an encoder's feature maps, pooled over each square."""

import threading
from functools import partial

from secondread.arrays import IntArray
from secondread.encoders.files import EncoderFile
from secondread.encoders.network import Network
from secondread.serving.workspace import Workspace
from secondread.store.descriptors import Descriptors
from secondread.v1.work_pb2 import DescribeRequest
from secondread_featurizer.descriptors import embedding

_NETWORKS_HELD = 2
_networks: dict[str, Network] = {}
_loading = threading.Lock()


def describe(request: DescribeRequest, places: IntArray, workspace: Workspace) -> Descriptors:
    network = _network(request.part, workspace)
    with workspace.slide(request.slide) as slide:
        read = partial(slide.read, strict=False)
        return embedding.describe(read, slide.frame, places, request.squares.side_um, network)


def _network(key: str, workspace: Workspace) -> Network:
    """Loaded once for all threads. The key is the hash of the file."""
    with _loading:
        if (network := _networks.pop(key, None)) is None:
            file = EncoderFile.decode(workspace.store.get(key))
            network = Network(file.onnx, file.encoder.side_px, file.encoder.mpp)
        _networks[key] = network
        if len(_networks) > _NETWORKS_HELD:
            del _networks[next(iter(_networks))]
        return network
