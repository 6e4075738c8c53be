#pragma once

// All that ckpt uses of libhdf5, which is loaded when the first HDF5 file is read or written.

#include <hdf5.h>

#include "support/shared_library.h"

// Constants such as H5T_STD_I8LE start the library with this. Some releases first ask variables of its own.
#undef H5OPEN
#define H5OPEN H5open(),

namespace ckpt::hdf5 {

extern SharedLibrary libhdf5;

// NOLINTBEGIN(readability-identifier-naming): the names are the library's
CKPT_IMPORT(libhdf5, H5Acreate2);
CKPT_IMPORT(libhdf5, H5Aexists);
CKPT_IMPORT(libhdf5, H5Aget_space);
CKPT_IMPORT(libhdf5, H5Aget_storage_size);
CKPT_IMPORT(libhdf5, H5Aget_type);
CKPT_IMPORT(libhdf5, H5Aiterate2);
CKPT_IMPORT(libhdf5, H5Aopen);
CKPT_IMPORT(libhdf5, H5Aread);
CKPT_IMPORT(libhdf5, H5Awrite);
CKPT_IMPORT(libhdf5, H5Dcreate2);
CKPT_IMPORT(libhdf5, H5Dget_create_plist);
CKPT_IMPORT(libhdf5, H5Dget_offset);
CKPT_IMPORT(libhdf5, H5Dget_space);
CKPT_IMPORT(libhdf5, H5Dget_storage_size);
CKPT_IMPORT(libhdf5, H5Dget_type);
CKPT_IMPORT(libhdf5, H5Dopen2);
CKPT_IMPORT(libhdf5, H5Dread);
CKPT_IMPORT(libhdf5, H5Dwrite_chunk);
CKPT_IMPORT(libhdf5, H5Eget_num);
CKPT_IMPORT(libhdf5, H5Eset_auto2);
CKPT_IMPORT(libhdf5, H5Ewalk2);
CKPT_IMPORT(libhdf5, H5FDregister);
CKPT_IMPORT(libhdf5, H5Fcreate);
CKPT_IMPORT(libhdf5, H5Fflush);
CKPT_IMPORT(libhdf5, H5Fopen);
CKPT_IMPORT(libhdf5, H5Gcreate2);
CKPT_IMPORT(libhdf5, H5Gget_create_plist);
CKPT_IMPORT(libhdf5, H5Idec_ref);
CKPT_IMPORT(libhdf5, H5Iget_type);
CKPT_IMPORT(libhdf5, H5Literate);
CKPT_IMPORT(libhdf5, H5Oexists_by_name);
CKPT_IMPORT(libhdf5, H5Olink);
CKPT_IMPORT(libhdf5, H5Oopen);
CKPT_IMPORT(libhdf5, H5Pcopy);
CKPT_IMPORT(libhdf5, H5Pcreate);
CKPT_IMPORT(libhdf5, H5Pget_chunk);
CKPT_IMPORT(libhdf5, H5Pget_driver_info);
CKPT_IMPORT(libhdf5, H5Pget_external_count);
CKPT_IMPORT(libhdf5, H5Pget_layout);
CKPT_IMPORT(libhdf5, H5Pget_link_creation_order);
CKPT_IMPORT(libhdf5, H5Pset_alloc_time);
CKPT_IMPORT(libhdf5, H5Pset_char_encoding);
CKPT_IMPORT(libhdf5, H5Pset_chunk);
CKPT_IMPORT(libhdf5, H5Pset_chunk_cache);
CKPT_IMPORT(libhdf5, H5Pset_deflate);
CKPT_IMPORT(libhdf5, H5Pset_driver);
CKPT_IMPORT(libhdf5, H5Pset_elink_cb);
CKPT_IMPORT(libhdf5, H5Pset_fill_time);
CKPT_IMPORT(libhdf5, H5Pset_libver_bounds);
CKPT_IMPORT(libhdf5, H5Pset_link_creation_order);
CKPT_IMPORT(libhdf5, H5Pset_obj_track_times);
CKPT_IMPORT(libhdf5, H5Pset_shuffle);
CKPT_IMPORT(libhdf5, H5Screate);
CKPT_IMPORT(libhdf5, H5Screate_simple);
CKPT_IMPORT(libhdf5, H5Sget_simple_extent_dims);
CKPT_IMPORT(libhdf5, H5Sget_simple_extent_ndims);
CKPT_IMPORT(libhdf5, H5Sget_simple_extent_type);
CKPT_IMPORT(libhdf5, H5Sselect_hyperslab);
CKPT_IMPORT(libhdf5, H5Tcopy);
CKPT_IMPORT(libhdf5, H5Tcreate);
CKPT_IMPORT(libhdf5, H5Tenum_create);
CKPT_IMPORT(libhdf5, H5Tenum_insert);
CKPT_IMPORT(libhdf5, H5Tequal);
CKPT_IMPORT(libhdf5, H5Tget_class);
CKPT_IMPORT(libhdf5, H5Tget_ebias);
CKPT_IMPORT(libhdf5, H5Tget_fields);
CKPT_IMPORT(libhdf5, H5Tget_member_index);
CKPT_IMPORT(libhdf5, H5Tget_member_offset);
CKPT_IMPORT(libhdf5, H5Tget_member_type);
CKPT_IMPORT(libhdf5, H5Tget_nmembers);
CKPT_IMPORT(libhdf5, H5Tget_order);
CKPT_IMPORT(libhdf5, H5Tget_precision);
CKPT_IMPORT(libhdf5, H5Tget_sign);
CKPT_IMPORT(libhdf5, H5Tget_size);
CKPT_IMPORT(libhdf5, H5Tget_super);
CKPT_IMPORT(libhdf5, H5Tinsert);
CKPT_IMPORT(libhdf5, H5Tis_variable_str);
CKPT_IMPORT(libhdf5, H5Tset_cset);
CKPT_IMPORT(libhdf5, H5Tset_ebias);
CKPT_IMPORT(libhdf5, H5Tset_fields);
CKPT_IMPORT(libhdf5, H5Tset_size);
CKPT_IMPORT(libhdf5, H5Tset_strpad);
CKPT_IMPORT(libhdf5, H5Zregister);
CKPT_IMPORT(libhdf5, H5allocate_memory);
CKPT_IMPORT(libhdf5, H5check_version);
CKPT_IMPORT(libhdf5, H5free_memory);
CKPT_IMPORT(libhdf5, H5open);
#if H5_VERSION_GE(1, 12, 0)
CKPT_IMPORT(libhdf5, H5Oget_info3);
#else
CKPT_IMPORT(libhdf5, H5Oget_info2);
#endif

// The variables behind those constants.
CKPT_IMPORT(libhdf5, H5T_C_S1_g);
CKPT_IMPORT(libhdf5, H5T_IEEE_F32LE_g);
CKPT_IMPORT(libhdf5, H5T_IEEE_F64LE_g);
CKPT_IMPORT(libhdf5, H5T_STD_I16LE_g);
CKPT_IMPORT(libhdf5, H5T_STD_I32LE_g);
CKPT_IMPORT(libhdf5, H5T_STD_I64LE_g);
CKPT_IMPORT(libhdf5, H5T_STD_I8LE_g);
CKPT_IMPORT(libhdf5, H5T_STD_U16LE_g);
CKPT_IMPORT(libhdf5, H5T_STD_U32LE_g);
CKPT_IMPORT(libhdf5, H5T_STD_U64LE_g);
CKPT_IMPORT(libhdf5, H5T_STD_U8LE_g);
CKPT_IMPORT(libhdf5, H5P_CLS_DATASET_ACCESS_ID_g);
CKPT_IMPORT(libhdf5, H5P_CLS_DATASET_CREATE_ID_g);
CKPT_IMPORT(libhdf5, H5P_CLS_FILE_ACCESS_ID_g);
CKPT_IMPORT(libhdf5, H5P_CLS_FILE_CREATE_ID_g);
CKPT_IMPORT(libhdf5, H5P_CLS_GROUP_CREATE_ID_g);
CKPT_IMPORT(libhdf5, H5P_CLS_LINK_CREATE_ID_g);
// NOLINTEND(readability-identifier-naming)

}  // namespace ckpt::hdf5
