"""Turns the job shop's graph into one vector for each job, with a choice of layers."""

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn
from torch_geometric import nn as geometric

LAYERS = {
    "MLP": nn.Linear,  # sees no edges
    "GCN": geometric.GCNConv,
    "GraphSAGE": geometric.SAGEConv,
    "GAT": geometric.GATConv,
    "GATv2": geometric.GATv2Conv,
    "GIN": lambda width, _: geometric.GINConv(
        nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
    ),
    "Transformer": geometric.TransformerConv,
}


class GraphFeatures(BaseFeaturesExtractor):
    def __init__(self, observation_space: spaces.Dict, layer: str, jobs: int = 5, width: int = 16) -> None:
        super().__init__(observation_space, features_dim=jobs * width)
        self.jobs = jobs
        self.embed = nn.Linear(observation_space["nodes"].shape[1], width)
        self.layers = nn.ModuleList(LAYERS[layer](width, width) for _ in range(2))

    def forward(self, observations: dict[str, torch.Tensor]) -> torch.Tensor:
        nodes = observations["nodes"]
        graphs, size, _ = nodes.shape
        # The batch becomes one large graph of separate parts.
        graph, source, target = observations["edges"].nonzero(as_tuple=True)
        edges = torch.stack([source, target]) + graph * size
        x = self.embed(nodes.flatten(0, 1))
        for layer in self.layers:
            x = x + torch.tanh(layer(x) if isinstance(layer, nn.Linear) else layer(x, edges))
        is_next = nodes[..., :1]
        return (x.view(graphs, size, -1) * is_next).view(graphs, self.jobs, size // self.jobs, -1).sum(dim=2).flatten(1)
