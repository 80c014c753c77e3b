"""``mmicl cache``."""

from mmicl.cache import KINDS, cache_limit, cache_root, cached_files, shrink_cache


def show_cache(*, clear: bool) -> None:
    if clear:
        shrink_cache(0, spare_in_use=False)
    sizes = {kind: sum(file.size for file in cached_files(kind)) for kind in KINDS}
    print(
        f"{cache_root()}: {sum(sizes.values()) / 1e9:.2f} GB. The limit is {cache_limit() / 1e9:g} GB (MMICL_CACHE_GB)."
    )
    for kind, size in sizes.items():
        if size:
            print(f"{size / 1e6:>10.1f} MB  {kind}")
