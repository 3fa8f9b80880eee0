# A script for tilesmith_embed(): writes the file INPUT to OUTPUT as the C array SYMBOL, with SYMBOL_size.
file(READ ${INPUT} digits HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
file(WRITE ${OUTPUT} "_Alignas(16) const unsigned char ${SYMBOL}[] = {${bytes}};\n"
                     "const unsigned long ${SYMBOL}_size = sizeof ${SYMBOL};\n")
