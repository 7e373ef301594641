PATH=$PATH:/opt/bin
