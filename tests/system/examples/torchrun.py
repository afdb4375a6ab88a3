"""torchrun, also where there is no /etc/hosts: it binds to "localhost" to find a free port."""

import socket

from torch.distributed.elastic.utils import distributed
from torch.distributed.run import main

distributed.get_socket_with_port = lambda: socket.create_server(("127.0.0.1", 0))
main()
