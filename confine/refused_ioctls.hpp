// The ioctls that change a file or folder through a read-only descriptor, unseen by Landlock.
#pragma once

#include <array>
#include <cstdint>

namespace sandlock::confine {

// The filter matches a request's type and number alone, since some come in two sizes.
inline constexpr std::uint32_t kIoctlTypeAndNumber = 0xffff;

constexpr std::uint32_t ioctl_request(std::uint8_t type, std::uint8_t number) {
  return std::uint32_t{type} << 8U | number;
}

inline constexpr std::uint8_t kBtrfsIoctlMagic = 0x94;

inline constexpr std::array kRefusedIoctls{
    ioctl_request('r', 0x11),             // FAT_IOCTL_SET_ATTRIBUTES
    ioctl_request('v', 2),                // FS_IOC_SETVERSION
    ioctl_request('f', 4),                // EXT4_IOC_SETVERSION
    ioctl_request('f', 9),                // EXT4_IOC_MIGRATE
    ioctl_request('f', 19),               // FS_IOC_SET_ENCRYPTION_POLICY
    ioctl_request('f', 24),               // FS_IOC_REMOVE_ENCRYPTION_KEY
    ioctl_request('f', 133),              // FS_IOC_ENABLE_VERITY
    ioctl_request(kBtrfsIoctlMagic, 1),   // BTRFS_IOC_SNAP_CREATE
    ioctl_request(kBtrfsIoctlMagic, 14),  // BTRFS_IOC_SUBVOL_CREATE
    ioctl_request(kBtrfsIoctlMagic, 15),  // BTRFS_IOC_SNAP_DESTROY
    ioctl_request(kBtrfsIoctlMagic, 23),  // BTRFS_IOC_SNAP_CREATE_V2
    ioctl_request(kBtrfsIoctlMagic, 24),  // BTRFS_IOC_SUBVOL_CREATE_V2
    ioctl_request(kBtrfsIoctlMagic, 26),  // BTRFS_IOC_SUBVOL_SETFLAGS
    ioctl_request(kBtrfsIoctlMagic, 37),  // BTRFS_IOC_SET_RECEIVED_SUBVOL
    ioctl_request(kBtrfsIoctlMagic, 63),  // BTRFS_IOC_SNAP_DESTROY_V2
};

}  // namespace sandlock::confine
