Import:
  - configs/default/metafile.yml
  - configs/icl/metafile.yml
  - configs/oicr/metafile.yml
  - configs/pcl/metafile.yml
  - configs/mist/metafile.yml
  - configs/wsddn/metafile.yml
  - configs/brivl/metafile.yml
  - configs/retrain/metafile.yml
