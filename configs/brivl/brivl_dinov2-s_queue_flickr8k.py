# BriVL with the paper's momentum towers and queues. With only 47 steps in an epoch, the towers must follow faster than
# at its 0.99, and the queues be shorter than its 9,600.
_base_ = "./brivl_dinov2-s_flickr8k.py"

model = dict(negatives=dict(type="mmicl.QueuedNegatives", momentum=0.9, length=1024))
