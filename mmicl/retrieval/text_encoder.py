"""A pretrained text encoder from the Hugging Face Hub."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from huggingface_hub import try_to_load_from_cache
from torch import Tensor, nn

from mmicl.compute import fast_autocast
from mmicl.errors import UserError
from mmicl.features.fingerprint import Fingerprint
from mmicl.registry import MODELS

from .sets import Sets

BATCH = 128
FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")


def _load(source: str) -> tuple[Any, Any]:
    try:
        import transformers
    except ImportError:
        raise UserError("Captions and search need the text extra. Install it: pip install 'mmicl[text]'") from None
    transformers.logging.disable_progress_bar()
    name, _, revision = (source, "", "") if Path(source).is_dir() else source.partition("@")
    # Left alone, transformers asks the Hub about optional files each time, which offline takes minutes of retries.
    kept = bool(revision) and all(
        isinstance(try_to_load_from_cache(name, file, revision=revision), str) for file in FILES
    )
    options = dict(revision=revision or None, trust_remote_code=False, local_files_only=kept)
    try:
        return (
            transformers.AutoTokenizer.from_pretrained(name, **options),
            transformers.AutoModel.from_pretrained(name, use_safetensors=True, **options),
        )
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot get the text encoder {source}: {str(error).partition(chr(10))[0]}\nThe first run needs to reach "
            "huggingface.co. Without that, set `weights` in the config to a folder with a copy."
        ) from error


@MODELS.register_module()
class TextEncoder(nn.Module):
    """From texts to a vector for each of their tokens.

    Args:
        weights: ``owner/name@commit`` on the Hub, or a folder. It must have safetensors weights.
        layers: Whose outputs are joined; 0 is the word embeddings and -1 the last.
        max_tokens: A longer text is cut.
        frozen: A frozen encoder's outputs are cached, and checkpoints leave it out.
    """

    bert: Any

    def __init__(self, *, weights: str, layers: Sequence[int], max_tokens: int, frozen: bool = True) -> None:
        super().__init__()
        self.tokenizer, bert = _load(weights)
        bert.pooler = None
        self.layers, self.max_tokens, self.frozen = layers, max_tokens, frozen
        self.out_features = len(layers) * bert.config.hidden_size
        self.fingerprint = Fingerprint(bert.parameters(), weights)
        if frozen:  # not a submodule, as with DINOv2
            self.__dict__["bert"] = bert.requires_grad_(False).eval()
        else:
            self.bert = bert

    def _encode(self, texts: list[str]) -> Sequence[Tensor]:
        device = self.fingerprint.digest.device
        batch = self.tokenizer(texts, padding=True, truncation=True, max_length=self.max_tokens, return_tensors="pt")
        with fast_autocast(device):
            states = self.bert.to(device)(**batch.to(device), output_hidden_states=True).hidden_states
        mask = batch["attention_mask"].bool()
        return torch.cat([states[layer][mask] for layer in self.layers], 1).split(mask.sum(1).tolist())

    def forward(self, texts: Sequence[str]) -> Sets:
        order = sorted(dict.fromkeys(texts), key=len)  # texts of like length need little padding
        tokens: dict[str, Tensor] = {}
        for start in range(0, len(order), BATCH):
            tokens.update(zip(order[start : start + BATCH], self._encode(order[start : start + BATCH])))
        members = torch.cat([tokens[text] for text in texts])
        sizes = torch.tensor([len(tokens[text]) for text in texts], device=members.device)
        return Sets(members.bfloat16() if self.frozen else members, sizes)  # as the cache stores them

    @torch.no_grad()
    def sentence_vectors(self, texts: Sequence[str]) -> Tensor:
        """The encoder's own unit vector for each text: the mean of the last of ``layers`` over its tokens."""
        members, sizes = self(texts)
        last = members[:, -self.bert.config.hidden_size :].float()
        return F.normalize(torch.stack([each.mean(0) for each in last.split(sizes.tolist())]))
