Collections:
- Name: WSDDN
  Paper:
    Title: Weakly Supervised Deep Detection Networks
Models:
- Name: wsddn_vgg16_voc07
  In Collection: WSDDN
  Config: configs/wsddn/wsddn_vgg16_voc07.py
  Metadata:
    Paper's Figures: 34.8 / 53.5
- Name: wsddn_convnext-p_voc07
  In Collection: WSDDN
  Config: configs/wsddn/wsddn_convnext-p_voc07.py
