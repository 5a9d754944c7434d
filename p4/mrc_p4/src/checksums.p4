#ifndef MRC_CHECKSUMS_P4
#define MRC_CHECKSUMS_P4

#include "types.p4"

// Only IPv4 has a checksum that a switch must mend. MRC's iCRC leaves out every field that changes on the
// way, but for the length of a trimmed packet, which has lost its iCRC.
#define IPV4_SUMMED(ip) { \
    ip.version, ip.header_words, ip.dscp, ip.ecn, ip.total_length, ip.identification, ip.flags, ip.fragment, \
    ip.hop_limit, ip.next_header, ip.source, ip.destination }

control VerifyChecksums(inout headers_t hdr, inout metadata_t meta) {
    apply {
        verify_checksum(hdr.ipv4.isValid(), IPV4_SUMMED(hdr.ipv4), hdr.ipv4.checksum, HashAlgorithm.csum16);
    }
}

control UpdateChecksums(inout headers_t hdr, inout metadata_t meta) {
    apply {
        update_checksum(hdr.ipv4.isValid(), IPV4_SUMMED(hdr.ipv4), hdr.ipv4.checksum, HashAlgorithm.csum16);
    }
}

#endif
