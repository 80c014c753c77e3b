def main():
    from mmicl.stack import install_stack

    install_stack()
