tilesmith_library(peers USES graph runner tasks)

tilesmith_embed(tilesmith_peers ts_peer_worker ${CMAKE_CURRENT_SOURCE_DIR}/worker.py)
