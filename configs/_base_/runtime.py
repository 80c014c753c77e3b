default_scope = "mmicl"
runner_type = "mmicl.TagRunner"

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=500),
    # mmengine deletes the oldest checkpoint before it writes the next, so keep two.
    checkpoint=dict(type="CheckpointHook", interval=1, max_keep_ckpts=2),
    checkpoint_format=dict(type="mmicl.CheckpointFormatHook"),
    epoch_seed=dict(type="mmicl.EpochSeedHook"),
    stages=dict(type="mmicl.StageHook"),
    visualization=dict(type="mmdet.DetVisualizationHook"),
)
env_cfg = dict(mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0), dist_cfg=dict(backend="nccl"))
model_wrapper_cfg = dict(type="mmicl.MMDistributedDataParallel", broadcast_buffers=False)
visualizer = dict(type="mmdet.DetLocalVisualizer", name="visualizer", vis_backends=[dict(type="LocalVisBackend")])
log_processor = dict(window_size=500)
randomness = dict(seed=0)

val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
