"""MMDetection's test script, with all its flags. See --help."""

from mmicl.scripts import run_mmdet_script

if __name__ == "__main__":
    run_mmdet_script("test.py")
