"""Trains a PyTorch ranker with two bags of ids, and serves it to many clients at once."""

import tempfile
from pathlib import Path

import torch

import clients
import roost

ITEMS, WORDS, CONTEXT = 20_000, 5000, 4
Bags = tuple[torch.Tensor, torch.Tensor]  # Ids, and the offset at which each row's begin.


class Ranker(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.history = torch.nn.EmbeddingBag(ITEMS, 32, mode="mean")
        self.query = torch.nn.EmbeddingBag(WORDS, 16, mode="sum")
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(32 + 16 + CONTEXT, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1)
        )

    def score(self, *features: torch.Tensor) -> torch.Tensor:
        return self.layers(torch.cat(features, dim=1)).sigmoid()

    def forward(self, history: Bags, query: Bags, context: torch.Tensor) -> torch.Tensor:
        return self.score(self.history(*history), self.query(*query), context)


class Served(torch.nn.Module):  # type: ignore[misc]
    """The same model with each bag as a product, whose left side counts the ids of each row."""

    def __init__(self, ranker: Ranker) -> None:
        super().__init__()
        self.ranker = ranker

    def forward(
        self, history: torch.Tensor, query: torch.Tensor, context: torch.Tensor
    ) -> torch.Tensor:
        mean = history @ self.ranker.history.weight / history.sum(1, keepdim=True).clamp(min=1)
        return self.ranker.score(mean, query @ self.ranker.query.weight, context)


def draw_bags(rows: int, width: int, most: int) -> Bags:
    counts = torch.randint(most + 1, [rows])
    return torch.randint(width, [int(counts.sum())]), counts.cumsum(0) - counts


def draw(rows: int) -> tuple[Bags, Bags, torch.Tensor]:
    return draw_bags(rows, ITEMS, 40), draw_bags(rows, WORDS, 5), torch.randn(rows, CONTEXT)


def train() -> Ranker:
    ranker = Ranker()
    optimizer = torch.optim.Adam(ranker.parameters(), lr=0.01)
    for _ in range(30):
        history, query, context = draw(256)
        clicked = (context[:, :1] > context[:, 1:2]).float()
        loss = torch.nn.functional.binary_cross_entropy(ranker(history, query, context), clicked)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"Trained to a loss of {loss.item():.3f}.")
    ranker.eval()
    return ranker


def export(ranker: Ranker, path: Path) -> None:
    torch.onnx.export(
        Served(ranker).eval(),
        (torch.zeros(2, ITEMS), torch.zeros(2, WORDS), torch.zeros(2, CONTEXT)),
        path,
        input_names=["history", "query", "context"],
        output_names=["score"],
        dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}] * 3,
        verbose=False,
    )


def to_request(history: Bags, query: Bags, context: torch.Tensor) -> dict[str, object]:
    return {
        "history": roost.Sparse.from_offsets(*history, ITEMS, include_last_offset=False),
        "query": roost.Sparse.from_offsets(*query, WORDS, include_last_offset=False),
        "context": context,
    }


def main() -> None:
    torch.manual_seed(0)
    ranker = train()
    asked = [draw(1 + number % 3) for number in range(800)]
    expected = [ranker(*features).detach().numpy() for features in asked]
    with clients.server() as address, tempfile.TemporaryDirectory() as folder:
        export(ranker, path := Path(folder, "ranker.onnx"))
        with roost.connect(address) as db:
            # So small a model keeps up with these clients one by one, unless it waits for them.
            db.put_graph("ranker", path, sparse=["history", "query"], max_delay=0.02)
        clients.compare(address, [to_request(*features) for features in asked], expected)


if __name__ == "__main__":
    main()
