"""A user's own tagged photos."""

from mmdet.datasets import BaseDetDataset

from mmicl.registry import DATASETS


@DATASETS.register_module()
class TaggedImageDataset(BaseDetDataset):
    """Reads mmengine's own annotation format, which ``mmicl fit`` writes.

    ``metainfo`` has ``classes``. Each item of ``data_list`` has ``img_id``, ``img_path``, ``tags`` (class numbers),
    perhaps ``unknown`` (classes that it may or may not show) and, for scoring only, mmdet's ``instances``.
    """

    def get_cat_ids(self, idx: int) -> list[int]:
        """What ``ClassBalancedDataset`` balances."""
        return self.get_data_info(idx)["tags"]
